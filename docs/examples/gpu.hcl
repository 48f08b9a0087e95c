# Trains a tiny PyTorch model on a GPU. A task starts in the folder that it was
# submitted from, with the submitter's PATH, so activate PyTorch's environment and:
#
#   cd docs/examples && muster run --local gpu.hcl
variable "gpus" {
  description = "One GPU, or a share of one such as 0.5"
  default     = 1
}

variable "steps" {
  default = 500
}

job "fit-sine" {
  time_limit = "10m"

  # With gpus, Muster chooses cpus and memory to go with them.
  task "train" {
    command = ["python3", "-u", "train.py", "--steps", var.steps]
    gpus    = var.gpus
  }
}
