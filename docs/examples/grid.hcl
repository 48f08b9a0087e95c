# Gradient descent on x^2, at every combination of two settings, two at a time:
#
#   muster run --local docs/examples/grid.hcl
job "grid" {
  max_parallel = 2

  task "descend" {
    grid   = { lr = [0.5, 0.1, 0.01], steps = [10, 100] }
    cpus   = 0.25
    memory = "64MiB"
    command = [
      "awk", "-v", "lr=${lr}", "-v", "steps=${steps}",
      "BEGIN { x = 1; while (steps-- > 0) x -= lr * 2 * x; print \"loss\", x * x }",
    ]
  }
}
