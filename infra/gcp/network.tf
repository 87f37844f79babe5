resource "google_compute_network" "main" {
  name                    = "storycloze"
  auto_create_subnetworks = false
  depends_on              = [google_project_service.api]
}

# Workers have no public address, and reach the bucket and the registry privately.
resource "google_compute_subnetwork" "main" {
  name                     = "storycloze"
  network                  = google_compute_network.main.id
  ip_cidr_range            = "10.10.0.0/20"
  private_ip_google_access = true
}

resource "google_compute_firewall" "between_dataflow_workers" {
  name        = "storycloze-dataflow"
  network     = google_compute_network.main.id
  source_tags = ["dataflow"]
  target_tags = ["dataflow"]

  allow {
    protocol = "tcp"
    ports    = ["12345-12346"]
  }
}
