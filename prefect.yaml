# Deploys the flow to your own Prefect server. With storycloze installed where the worker runs:
#
#   prefect work-pool create storycloze --type process
#   prefect --no-prompt deploy --all
#   prefect worker start --pool storycloze
name: storycloze

definitions:
  shared: &shared
    entrypoint: flows.flow.full_pipeline
    # The flow comes from the installed package, so the worker fetches no code. It starts in the root
    # folder, where no model.py or flows/ of yours can hide the package's own.
    pull:
      - prefect.deployments.steps.set_working_directory:
          directory: /
    work_pool:
      name: storycloze
      job_variables:
        env:
          # Relative paths start here. A worker on another machine needs its own value, or URLs.
          STORYCLOZE_FOLDER: "{{ $PWD }}"

deployments:
  - <<: *shared
    name: local
  - <<: *shared
    name: docker
    parameters:
      image: storycloze-train
  - <<: *shared
    name: dataflow
    parameters:
      runner: DataflowRunner
