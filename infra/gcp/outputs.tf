locals {
  registry = "${var.region}-docker.pkg.dev/${var.project}/${google_artifact_registry_repository.images.repository_id}"
}

output "bucket" {
  value = google_storage_bucket.store.url
}

output "registry" {
  value = local.registry
}

output "beam_options" {
  description = "What `storycloze run --runner DataflowRunner` needs to know."
  value = join(" ", [
    "--project=${var.project}",
    "--region=${var.region}",
    "--sdk_container_image=${local.registry}/worker",
    "--service_account_email=${google_service_account.account["worker"].email}",
    "--subnetwork=regions/${var.region}/subnetworks/${google_compute_subnetwork.main.name}",
    "--no_use_public_ips",
  ])
}
