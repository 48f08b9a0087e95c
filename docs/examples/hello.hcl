# The smallest useful job. It needs no cluster and no root:
#
#   muster run --local docs/examples/hello.hcl
job "hello" {
  task "greet" {
    cpus   = 1
    memory = "64MiB"

    # A string runs in sh -c. Muster fills in ${MUSTER_NODE} when the task starts.
    command = <<-EOT
      echo "Hello from job ${MUSTER_JOB_ID} on ${MUSTER_NODE}."
      grep Cpus_allowed_list /proc/self/status
    EOT
  }
}
