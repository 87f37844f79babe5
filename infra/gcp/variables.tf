variable "project" {
  description = "The id of a Google Cloud project with billing turned on."
  type        = string
}

variable "region" {
  type    = string
  default = "us-central1"
}

variable "gpu_worker" {
  description = "A GPU machine that runs a Prefect worker, or null for none."
  type = object({
    zone            = string
    prefect_api_url = string
    # The A2, A3 and G2 types come with their GPUs.
    machine_type = optional(string, "a2-highgpu-1g")
    spot         = optional(bool, false)
    image        = optional(string, "deeplearning-platform-release/common-cu129-ubuntu-2404-nvidia-580")
  })
  default = null
}
