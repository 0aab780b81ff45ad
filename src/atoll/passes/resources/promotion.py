"""Variables become arguments and results of a function, or handles that are made where they are used."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from atoll.analysis.handles import Handles
from atoll.dialects import func, resources, tf_saved_model
from atoll.dialects.resources import is_handle
from atoll.ir import Builder, Op, Value, function_pass, module_pass

from .lifting import lift_variables
from .regions import access_of

RESOURCE_NAME, ALIASING_OUTPUT = "tf.resource_name", "tf.aliasing_output"
_NAMED = (resources.VAR_HANDLE, "tf.Iterator")


@function_pass("tf-promote-var-handles-to-args")
def promote_var_handles(function: Op) -> None:
    """Replaces the handles of named variables by arguments, one for each name."""
    _handles_to_arguments(function)


@module_pass("tf-promote-resources-to-args")
def promote_resources(module: Op, *, functions: Sequence[str] = ()) -> None:
    """Makes functions take the values of variables and return those that they write. By default: the entry points."""
    symbols = func.SymbolTable(module)
    names = functions or (["main"] if "main" in symbols else ())
    entries = [symbols[name] for name in names if name in symbols] or tf_saved_model.signatures(module).values()
    for function in dict.fromkeys(entries):
        makers = _handles_to_arguments(function)
        lift_variables(function)
        unread = {
            arg.index for arg in function.body.args if is_handle(arg) and _promote(function, arg, makers.get(arg))
        }
        func.drop_arguments(function, unread)


def _handles_to_arguments(function: Op) -> dict[Value, Op]:
    """Gives the new arguments, each with the first op that it replaced."""
    if function.body.followers or function.body.terminator.name != "func.return":
        raise function.error("has to be one block that ends in a return")
    args: dict[Hashable, Value] = {}
    makers: dict[Value, Op] = {}
    for op in function.walk(resources.VAR_HANDLE):
        if resources.held_type(op.result) is None:
            raise op.error("does not say the type of its variable")
        if (name := resources.shared_name(op)) and op.attrs.get("_is_initialized", True):
            if name not in args:
                args[name] = func.add_argument(function, op.result.type, {RESOURCE_NAME: name[-1]})
                makers[args[name]] = op
            op.replace_with([args[name]])
    return makers


def _promote(function: Op, arg: Value, maker: Op | None) -> bool:
    """Tells whether the argument is to go: a variable that was none before is passed in only if it is read."""
    access, type = access_of(arg), resources.held_type(arg)
    if type is None:
        raise function.error(f"does not say the type of the variable in argument {arg.index}")
    if access is None or arg in function.body.yielded:
        users = ", ".join(sorted({user.name for user in arg.uses}))
        raise (maker or function).error(f"has a variable that is not only read and assigned; its users are {users}")
    arg.type = type
    is_unread, attrs = maker is not None and access.read is None, list(func.arg_attrs(function))
    last = access.dissolve(arg)
    if access.write and last:
        func.add_return(function, last, attrs[arg.index] if is_unread else None)
        attrs[arg.index] = attrs[arg.index] | {ALIASING_OUTPUT: len(function.body.yielded) - 1}
        function.attrs["arg_attrs"] = attrs
    return is_unread


@module_pass("tf-localize-var-handles")
def localize_var_handles(module: Op) -> None:
    """Gives each read and write a handle of its own, where it is certain which op or global tensor makes it."""
    handles = Handles(module, by_op=True)
    for op in module.walk(resources.READ, resources.ASSIGN, "tf.IteratorGetNext"):
        origin, *others = handles.origins.get(op.operands[0], (None,))
        if others:
            continue
        b = Builder(op)
        if isinstance(origin, Op):
            type = resources.handle_type(origin["type"])
            attrs = {"container": "", "shared_name": origin["sym_name"]}
            op.set_operand(0, b.create(resources.VAR_HANDLE, (), [type], attrs).result)
        elif isinstance(origin, Value) and (maker := origin.made_by(*_NAMED)) and not resources.is_local(origin):
            op.set_operand(0, b.create(maker.name, (), [origin.type], maker.attrs.copy()).result)
