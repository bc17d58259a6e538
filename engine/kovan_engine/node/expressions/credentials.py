"""Expressions in a credential's fields."""

from msgspec.structs import replace

from kovan_engine.errors import NodeError
from kovan_engine.model.credentials import Credential
from kovan_engine.node.call import Call
from kovan_engine.node.expressions.parameters import compile_parameters
from kovan_engine.node.expressions.templates import is_template


async def evaluated(credential: Credential, call: Call, index: int, *, for_package: bool) -> Credential:
    """n8n lets a field be an expression, such as a token from an earlier node. A password may start with `=` too."""
    templates = {
        name: value
        for name, value in credential.data.items()
        # `$self`, the credential's other fields, is its type's to fill in.
        if is_template(value) and "{{" in value and not (for_package and "$self" in value)
    }
    if not templates:
        return credential
    values = await compile_parameters(templates).evaluate(call, indexes=range(index, index + 1))
    data = dict(credential.data)
    for name in templates:
        try:
            data[name] = values.get((name,), index)
        except NodeError:  # its text may quote the field
            raise NodeError(f"The expression in the {name} of the credential {credential.name!r} failed") from None
        if for_package and is_template(data[name]):  # the type would evaluate it again, and it may be an item's text
            raise NodeError(f"The {name} of the credential {credential.name!r} cannot start with '='")
    # Items may name different clients, whose tokens must be kept apart. A user's grant is the same for all.
    return replace(credential, data=data, revision=credential.revision if credential.is_granted_by_user else "")
