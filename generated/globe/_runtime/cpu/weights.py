"""From weights in the exact basis to irrep blocks, and the blocks' gradient back again.

Workers take turns at source fields, and hold each one's numbers as rows over target fields.
"""

from ..jit import inlined
from .jobs import Terms
from .simd import Pointer, at, floats, integers, lanes, load, records, splat, store, store_first
from .transposes import transpose


def spread(calls: Pointer, setups: Pointer, scratch: Pointer, worker: int) -> None:
    """Fill the blocks from the weights."""
    job, setup = calls[0], setups[0]
    fields, pitch = setup.target.fields, setup.weight_rows.pitch
    weights, blocks = at(scratch, setup.weight_rows.place), floats(job.blocks, scratch)
    for source in _share(setup.source.fields, worker, job.workers):
        public = at(floats(job.weight.address, scratch), source * job.weight.source)
        transpose(public, weights, (0, job.weight.target), (0, pitch), (1, fields, setup.weights))
        for entry in range(setup.entries.length):
            place, step = records(setup.entries.address, 2)[entry]
            _combine(
                setup.weights_to_entries, entry, weights, at(blocks, place + source * step), fields
            )


def collect(calls: Pointer, setups: Pointer, scratch: Pointer, worker: int) -> None:
    """Sum the workers' block gradients in a fixed order, and pull them back to the weights."""
    job, setup = calls[0], setups[0]
    fields, pitch = setup.target.fields, setup.weight_rows.pitch
    weights, sums = at(scratch, setup.weight_rows.place), at(scratch, setup.entry_rows.place)
    gradients = at(scratch, setup.block_gradient - worker * setup.scratch)
    for source in _share(setup.source.fields, worker, job.workers):
        for entry in range(setup.entries.length):
            place, step = records(setup.entries.address, 2)[entry]
            first = at(gradients, place + source * step)
            for field in range(0, fields, lanes(scratch)):
                total = load(first, field)
                for other in range(1, job.workers):
                    total = total + load(first, other * setup.scratch + field)
                store(sums, entry * pitch + field, total)
        for weight in range(setup.weights):
            _combine(setup.entries_to_weights, weight, sums, at(weights, weight * pitch), fields)
        gradient = job.weight_gradient
        public = at(floats(gradient.address, scratch), source * gradient.source)
        transpose(weights, public, (0, pitch), (0, gradient.target), (1, setup.weights, fields))


@inlined
def _share(count: int, worker: int, workers: int) -> range:
    return range(count * worker // workers, count * (worker + 1) // workers)


@inlined
def _combine(terms: Terms, row: int, rows: Pointer, out: Pointer, fields: int) -> None:
    starts, offsets = integers(terms.starts), integers(terms.offsets)
    values = floats(terms.values, rows)
    for field in range(0, fields, lanes(rows)):
        total = splat(rows, 0.0)
        for term in range(starts[row], starts[row + 1]):
            total = total + splat(rows, values[term]) * load(rows, offsets[term] + field)
        store_first(out, field, total, fields - field)
