# Two tasks that run side by side, with variables:
#
#   muster run --local --var trials=6 docs/examples/sweep.hcl
variable "trials" {
  description = "How many random seeds to try"
  default     = 3
}

variable "samples" {
  description = "Points for each estimate"
  default     = 200000
}

job "sweep" {
  time_limit = "5m"
  retries    = 1
  env        = { SAMPLES = var.samples }

  # Each instance estimates pi from its own seed, on a share of a CPU.
  task "trial" {
    count  = var.trials
    cpus   = 0.25
    memory = "64MiB"
    command = [
      "awk", "-v", "seed=${MUSTER_INDEX}",
      <<-EOT
        BEGIN {
          srand(seed + 1)
          for (n = 0; n < ENVIRON["SAMPLES"] + 0; n++) hits += rand()^2 + rand()^2 < 1
          print "seed", seed, "gives", 4 * hits / n
        }
      EOT
    ]
  }

  task "reference" {
    cpus    = 0.25
    memory  = "64MiB"
    command = ["awk", "BEGIN { print \"pi is\", atan2(0, -1) }"]
  }
}
