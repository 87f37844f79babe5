# Deploys the flow to your own Prefect server. With storycloze installed where the worker runs:
#
#   prefect work-pool create storycloze --type process
#   prefect --no-prompt deploy --all
#   prefect worker start --pool storycloze
#
# `prefect deployment run --watch` shows the flow's log only if the server was started with
# PREFECT_SERVER_LOGS_STREAM_OUT_ENABLED=true and PREFECT_SERVER_LOGS_STREAM_PUBLISHING_ENABLED=true.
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
          # The flow prints its own progress and summary, which Prefect's console would repeat.
          PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL: WARNING

deployments:
  - <<: *shared
    name: local
    description: Runs every stage on the worker's machine. With no parameters, it runs the bundled sample.
  - <<: *shared
    name: docker
    description: Trains in the Docker image `storycloze-train`, and runs the other stages on the worker's machine.
    parameters:
      image: storycloze-train
  - <<: *shared
    name: dataflow
    description: Prepares the text on Google Cloud Dataflow. It needs gs:// URLs for `data` and `store`, and `beam_options`.
    parameters:
      runner: DataflowRunner
