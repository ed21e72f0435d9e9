"""Running a kernel's shares side by side.

After each of its operators, torch's OpenMP threads spin for milliseconds, waiting for the next.
Threads of our own would fight them for the cores and gain nothing, so we borrow torch's. They are
started from compiled code, since passing them the GIL costs as much as a small batch.
"""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ptl_cli.native.vectors import Emitter, emitting

_GOMP_PARALLEL = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
_OPENMP = ctypes.cast(_GOMP_PARALLEL, ctypes.c_void_p).value if _GOMP_PARALLEL else None
_IMPORTING_PROCESS = os.getpid()


class Team(NamedTuple):
    first: int  # share
    stop: int
    openmp: int = 0  # the address of GOMP_parallel, or 0 to work on the calling thread
    threads: int = 1


def run_shares(kernel: Callable[[Team, Any], None], arguments: Any, count: int) -> None:
    if count == 1:
        kernel(Team(0, 1), arguments)
    elif _OPENMP and os.getpid() == _IMPORTING_PROCESS:  # OpenMP hangs after a fork
        # All of torch's threads, even if some find no share: resizing its team is slow.
        kernel(Team(0, count, _OPENMP, torch.get_num_threads()), arguments)
    else:
        teams = [Team(share, share + 1) for share in range(count)]
        list(_pool(os.getpid()).map(kernel, teams, [arguments] * count))


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A pool for each process, since a forked one inherits the pool without its threads."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix=f"ptl-{process}")


@intrinsic
def for_each_share(typing: Any, team: Any, work: Any, arguments: Any) -> Any:
    """Call `work(share, *arguments)` for each of the team's shares."""
    call = work.get_call_type(typing, (types.intp, *arguments), {})
    compiled = work.dispatcher.overloads[call.args]
    number = ir.IntType(32)

    def write(emit: Emitter) -> None:
        builder = emit.builder
        first, stop, openmp, threads = cgutils.unpack_tuple(builder, emit.args[0])
        shared = cgutils.alloca_once_value(
            builder, cgutils.make_anonymous_struct(builder, [first, stop, emit.args[2]])
        )

        # What each thread runs: take the next share, until none is left.
        member = ir.Function(
            builder.module,
            ir.FunctionType(ir.VoidType(), [shared.type]),
            builder.module.get_unique_name("member"),
        )
        member.linkage = "internal"
        inner = ir.IRBuilder(member.append_basic_block())
        take, run, done = (member.append_basic_block() for _ in range(3))
        following, last, values = (
            cgutils.gep_inbounds(inner, member.args[0], 0, i) for i in range(3)
        )
        inner.branch(take)
        inner.position_at_end(take)
        share = inner.atomic_rmw("add", following, first.type(1), "monotonic")
        inner.cbranch(inner.icmp_signed("<", share, inner.load(last)), run, done)
        inner.position_at_end(run)
        unpacked = cgutils.unpack_tuple(inner, inner.load(values))
        emit.context.add_linking_libs([compiled.library])
        emit.context.call_internal_no_propagate(inner, compiled.fndesc, call, [share, *unpacked])
        inner.branch(take)
        inner.position_at_end(done)
        inner.ret_void()

        with builder.if_else(cgutils.is_null(builder, openmp)) as (alone, together):
            with alone:
                builder.call(member, [shared])
            with together:
                parallel = ir.FunctionType(
                    ir.VoidType(), [member.type, shared.type, number, number]
                )
                start = builder.inttoptr(openmp, parallel.as_pointer())
                builder.call(start, [member, shared, builder.trunc(threads, number), number(0)])

    return types.none(team, work, arguments), emitting(write)
