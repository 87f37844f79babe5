locals {
  gpu_machines = var.gpu_worker == null ? 0 : 1
}

# Its value is added by hand, so that it never reaches the state file.
resource "google_secret_manager_secret" "prefect_login" {
  count     = local.gpu_machines
  secret_id = "storycloze-prefect-login"

  replication {
    auto {}
  }

  depends_on = [google_project_service.api]
}

resource "google_secret_manager_secret_iam_member" "prefect_login" {
  count     = local.gpu_machines
  secret_id = google_secret_manager_secret.prefect_login[0].id
  role      = "roles/secretmanager.secretAccessor"
  member    = google_service_account.account["launcher"].member
}

# The machine installs packages and calls the Prefect server, but nothing can call it.
resource "google_compute_router" "main" {
  count   = local.gpu_machines
  name    = "storycloze"
  network = google_compute_network.main.id
}

resource "google_compute_router_nat" "main" {
  count                              = local.gpu_machines
  name                               = "storycloze"
  router                             = google_compute_router.main[0].name
  nat_ip_allocate_option             = "AUTO_ONLY"
  source_subnetwork_ip_ranges_to_nat = "ALL_SUBNETWORKS_ALL_IP_RANGES"
}

resource "google_compute_firewall" "ssh_through_iap" {
  count         = local.gpu_machines
  name          = "storycloze-ssh"
  network       = google_compute_network.main.id
  source_ranges = ["35.235.240.0/20"]
  target_tags   = ["storycloze-gpu"]

  allow {
    protocol = "tcp"
    ports    = ["22"]
  }
}

resource "google_compute_instance" "gpu" {
  count        = local.gpu_machines
  name         = "storycloze-gpu"
  zone         = var.gpu_worker.zone
  machine_type = var.gpu_worker.machine_type
  tags         = ["storycloze-gpu"]

  boot_disk {
    initialize_params {
      image = var.gpu_worker.image
      size  = 200
    }
  }

  network_interface {
    subnetwork = google_compute_subnetwork.main.id
  }

  scheduling {
    on_host_maintenance         = "TERMINATE"
    provisioning_model          = var.gpu_worker.spot ? "SPOT" : "STANDARD"
    preemptible                 = var.gpu_worker.spot
    automatic_restart           = !var.gpu_worker.spot
    instance_termination_action = var.gpu_worker.spot ? "STOP" : null
  }

  service_account {
    email  = google_service_account.account["launcher"].email
    scopes = ["cloud-platform"]
  }

  metadata = {
    enable-oslogin = "TRUE"
    startup-script = templatefile("${path.module}/start-worker.sh.tftpl", {
      bucket   = google_storage_bucket.store.url
      region   = var.region
      registry = local.registry
      api_url  = var.gpu_worker.prefect_api_url
      secret   = google_secret_manager_secret.prefect_login[0].secret_id
    })
  }

  depends_on = [google_compute_router_nat.main]
}
