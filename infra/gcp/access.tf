# `worker` is what Dataflow's machines run as. `launcher` submits jobs and trains.
resource "google_service_account" "account" {
  for_each   = toset(["worker", "launcher"])
  account_id = "storycloze-${each.key}"
  depends_on = [google_project_service.api]
}

resource "google_storage_bucket_iam_member" "store" {
  for_each = google_service_account.account
  bucket   = google_storage_bucket.store.name
  role     = "roles/storage.objectUser"
  member   = each.value.member
}

resource "google_artifact_registry_repository_iam_member" "images" {
  for_each   = google_service_account.account
  location   = var.region
  repository = google_artifact_registry_repository.images.name
  role       = "roles/artifactregistry.reader"
  member     = each.value.member
}

# Dataflow's roles can only be given for a whole project.
resource "google_project_iam_member" "dataflow" {
  for_each = { worker = "roles/dataflow.worker", launcher = "roles/dataflow.admin" }
  project  = var.project
  role     = each.value
  member   = google_service_account.account[each.key].member
}

resource "google_service_account_iam_member" "launcher_starts_workers" {
  service_account_id = google_service_account.account["worker"].name
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.account["launcher"].member
}
