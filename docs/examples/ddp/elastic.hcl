# The job of job.hcl, made elastic: it goes on with the nodes that are left, down to
# one, and grows when there is room again.
#
#   cd docs/examples/ddp && muster run elastic.hcl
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
    command   = ["torchrun", "train.py", "--out", "${MUSTER_OUTPUT}", "--steps", var.steps]
    count     = var.nodes
    min_count = 1
    per_node  = 1
    cpus      = var.cpus
    memory    = "4GiB"
    gpus      = var.gpus
  }
}
