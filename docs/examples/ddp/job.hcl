# Trains one model on several nodes with PyTorch DDP. If a node is lost, the job goes
# on from its last checkpoint. Activate PyTorch's environment, and:
#
#   cd docs/examples/ddp && muster run job.hcl
variable "nodes" {
  default = 2
}

variable "gpus" {
  description = "On each node. With none, each node has one rank on its CPUs"
  default     = 0
}

variable "cpus" {
  description = "On each node"
  default     = 1
}

variable "steps" {
  default = 500
}

job "ddp" {
  framework = "pytorch"
  upload    = "."

  task "worker" {
    command  = ["torchrun", "train.py", "--out", "${MUSTER_OUTPUT}", "--steps", var.steps]
    count    = var.nodes
    per_node = 1
    cpus     = var.cpus
    memory   = "4GiB"
    gpus     = var.gpus
  }
}
