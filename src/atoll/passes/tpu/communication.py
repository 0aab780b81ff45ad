"""Transfers between a device and its host become `send` and `recv`, which tokens keep in order."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Literal

from atoll.dialects import control, func
from atoll.ir import Block, Builder, Op, Symbol, Value, Verbatim, module_pass
from atoll.ir.types import bare

from . import marks

# By the name of the op: XLA's number for the kind of channel, and what TensorFlow's rendezvous calls it.
_DIRECTIONS = {"send": (2, "dtoh"), "recv": (3, "htod")}
_ON_FIRST_CORE, _ON_EACH_CORE = "\x08\x01\x1a\x01\x01\x22\x01\x00", "\x08\x04"  # OpSharding messages


@module_pass("xla-legalize-tf-communication")
def legalize_communication(module: Op, *, dialect: Literal["mhlo", "stablehlo"] = "mhlo") -> None:
    """Lowers host transfers to `send` and `recv`, and threads a token through the branches, loops and calls around."""
    symbols = func.SymbolTable(module)
    talking, copies = _talking(symbols, dialect), dict[Op, Symbol]()
    for function in _callers(symbols):
        if function in talking and func.is_public(function):  # it has to keep its type, so calls go to a copy
            copies[function] = symbols.add(func.new_function(function["sym_name"], function.body.clone({})))
    for call in module.walk("func.call"):
        call.attrs["callee"] = copies.get(symbols.callee(call), call["callee"])
    threader, called = _Threader(dialect, _talking(symbols, dialect)), _callers(symbols)
    for function in filter(threader.talking.__contains__, func.functions(module)):
        threader.thread_function(function, takes_token=function in called)


def _callers(symbols: func.SymbolTable) -> dict[Op, list[Op]]:
    callers: dict[Op, list[Op]] = {}
    for call in symbols.module.walk("func.call"):
        callers.setdefault(symbols.callee(call), []).append(call)
    return callers


def _talking(symbols: func.SymbolTable, dialect: str) -> set[Op]:
    """The transfers, and all calls, loops, branches and functions that lead to one."""
    module, callers = symbols.module, _callers(symbols)
    allowed = ("func.func", *(f"{dialect}.{name}" for name in ("if", "case", "while")))
    talking, pending = set[Op](), list(module.walk(*marks.TRANSFERS))
    while pending:
        talking.add(op := pending.pop())
        for around in itertools.takewhile(lambda each: each is not module, op.ancestors()):
            if around.name not in allowed:
                raise op.error(f"talks to the host inside a '{around.name}', which no token can pass through")
            if around.body.followers:
                raise around.error("talks to the host, so it must have one block")
            if around not in talking:
                talking.add(around)
                pending += callers.get(around, ())
    return talking


class _Threader:
    def __init__(self, dialect: str, talking: set[Op]) -> None:
        self.dialect, self.talking = dialect, talking
        self.token, self.handles = bare(f"!{dialect}.token"), itertools.count(1)

    def thread_function(self, function: Op, takes_token: bool) -> None:
        if takes_token:
            func.add_return(function, self._thread(function.body, func.add_argument(function, self.token)))
        else:
            start = Builder(function.body.first).create(f"{self.dialect}.create_token", (), [self.token])
            self._thread(function.body, start.result)

    def _thread(self, block: Block, token: Value) -> Value:
        for op in filter(self.talking.__contains__, block.ops):
            if op.name in marks.TRANSFERS:
                token = self._lower(op, token)
            elif op.name == "func.call":
                op.set_operands([*op.operands, token])
                token = op.add_result(self.token)
            elif op.name == f"{self.dialect}.while":
                slot = control.add_carried(op, token)
                self._thread(op.regions[0], slot.in_cond)  # a condition can yield nothing but its test
                control.set_next(op, slot, self._thread(op.body, slot.in_body))
                token = slot.result
            else:
                token = control.add_branch_result(op, [self._thread(region, token) for region in op.regions])
        return token

    def _lower(self, op: Op, token: Value) -> Value:
        sends = [self._transfer(op, "send", index, [value, token]) for index, value in enumerate(op.operands)]
        token = self._after(op, sends, token)
        receives = [self._transfer(op, "recv", value.index, [token], value) for value in op.results]
        token = self._after(op, receives, token)
        op.replace_with([receive.results[0] for receive in receives])
        return token

    def _transfer(self, op: Op, name: str, index: int, operands: list[Value], *results: Value) -> Op:
        kind, way = _DIRECTIONS[name]
        key = op[f"{name}_key" if op.name == marks.HOST_COMPUTE else "key"]
        attrs = {
            "channel_handle": Verbatim(f"#{self.dialect}.channel_handle<handle = {next(self.handles)}, type = {kind}>"),
            "is_host_transfer": True,
            "mhlo.frontend_attributes": {
                "_xla_host_transfer_handler_name": "tf_rendezvous",
                "_xla_host_transfer_rendezvous": f"{key}_{way}_{index}",
            },
            "mhlo.sharding": _ON_EACH_CORE if op.attrs.get("manual_sharding") else _ON_FIRST_CORE,
        }
        return Builder(op).create(f"{self.dialect}.{name}", operands, [*(v.type for v in results), self.token], attrs)

    def _after(self, place: Op, transfers: Sequence[Op], token: Value) -> Value:
        tokens = [transfer.results[-1] for transfer in transfers] or [token]
        if len(tokens) == 1:
            return tokens[0]
        return Builder(place).create(f"{self.dialect}.after_all", tokens, [self.token]).result
