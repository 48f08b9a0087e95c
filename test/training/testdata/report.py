import hashlib
import sys


def report(rank, weights, device):
    """Prints one line, in one write, since ranks may share a pipe."""
    digest = hashlib.sha256(repr(weights.tolist()).encode()).hexdigest()[:16]
    sys.stdout.write(f"rank {rank} ends with weights {digest} on {device}\n")
