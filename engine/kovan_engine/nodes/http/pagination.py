"""Asking for page after page until the workflow's rule says that there are no more."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs, urlsplit

from kovan_common.network.redirects import public_headers, same_origin
from kovan_engine.http.messages import Request, Response, status_with_body
from kovan_engine.http.urls import parse_url
from kovan_engine.model import clock
from kovan_engine.model.values.text import field_list
from kovan_engine.node import UNDEFINED, Call, NodeError, Unsupported, Values, to_text, truthy
from kovan_engine.node.expressions.parameters import compile_parameters
from kovan_engine.nodes.http.plan import Plan, amount, checked_url
from kovan_engine.nodes.http.results import format_of

_MAX_PAGES = 100_000
_MAX_IDENTICAL_PAGES = 5
_BY_PARAMETER, _BY_URL = "updateAParameterInEachRequest", "responseContainsNextURL"


class Pagination:
    def __init__(self, option: dict[str, Any]) -> None:
        self._by_url = option.get("paginationMode", _BY_PARAMETER) == _BY_URL
        self._ends_when = option.get("paginationCompleteWhen", "responseIsEmpty")
        self._last_statuses = field_list(to_text(option.get("statusCodesWhenComplete", "")))
        rows = [] if self._by_url else option.get("parameters", {}).get("parameters", [{}])
        if not all(row.get("name") and row.get("value", "") != "" for row in rows):
            raise Unsupported("a pagination parameter lacks its name or its value. Fill in both.")
        complete = option.get("completeExpression", "") if self._ends_when == "other" else "="
        if not complete.startswith("="):
            raise Unsupported("the pagination's Complete Expression is not an expression. Switch it to one.")
        self._before = compile_parameters({"url": option.get("nextURL", "") if self._by_url else "", "rows": rows})
        self._after = compile_parameters(
            {
                "complete": complete.strip(),
                "most": option.get("maxRequests", 100) if option.get("limitPagesFetched") else 0,
                "interval": option.get("requestInterval", 0),
            }
        )
        self.uses_sandbox = self._before.uses_sandbox or self._after.uses_sandbox

    async def pages(
        self, plan: Plan, send: Callable[[Request], Awaitable[Response]], call: Call, index: int
    ) -> AsyncIterator[Response]:
        first, indexes = plan.request, range(index, index + 1)
        # Credentials are added later, so `$request` cannot show one.
        described = {"uri": first.url, "method": first.method, "qs": first.query, "headers": first.headers}
        described |= {"body": first.body} if isinstance(first.body, dict) and first.body_kind != "multipart" else {}
        variables = {"$request": described, "$response": {}, "$pageCount": 0, "$version": call.node.type_version}
        previous, identical = None, 0
        for count in range(1, _MAX_PAGES + 1):
            before = await self._before.evaluate(call, indexes=indexes, variables=variables)
            response = await send(self._next_request(first, before, index))
            identical = identical + 1 if response.content == previous else 1
            if identical == _MAX_IDENTICAL_PAGES:
                raise NodeError(f"The response was identical {identical} times", "Check when the pagination ends.")
            previous, body = response.content, _body(response, plan)
            variables["$pageCount"] = count
            variables["$response"] = {"body": body, "headers": response.headers, "statusCode": response.status}
            after = await self._after.evaluate(call, indexes=indexes, variables=variables)
            ended = 0 < amount(after.get("most", index)) <= count or self._is_last(response, body, plan, after, index)
            if not ended and not response.succeeded:
                raise status_with_body(response, response.text())
            yield response
            if ended:
                return
            await clock.sleep(amount(after.get("interval", index)) / 1000)
        raise NodeError(f"The pagination did not end within {_MAX_PAGES:,} pages", "Check when it ends.")

    def _next_request(self, first: Request, values: Values, index: int) -> Request:
        request = replace(first, query=dict(first.query), headers=dict(first.headers))
        if self._by_url and (url := values.get("url", index)) is not UNDEFINED:
            request.url = checked_url(url)
            given = parse_qs(urlsplit(request.url).query, keep_blank_values=True)
            request.query = {name: value for name, value in request.query.items() if name not in given}
            if not same_origin(str(parse_url(first.url)), str(parse_url(request.url))):
                # The server chose this URL, and any header or parameter that the author typed may be a secret. So a
                # change of origin is treated as in a redirect.
                request.headers, request.query = public_headers(request.headers), {}
        for row in values.get("rows", index):
            if row["value"] is UNDEFINED:
                continue
            field = {to_text(row["name"]): row["value"]}
            if row.get("type") == "body":
                request.body = (request.body if isinstance(request.body, dict) else {}) | field
            else:
                (request.headers if row.get("type") == "headers" else request.query).update(field)
        return request

    def _is_last(self, response: Response, body: Any, plan: Plan, values: Values, index: int) -> bool:
        if self._ends_when == "receiveSpecificStatusCodes":
            return str(response.status) in self._last_statuses
        if self._ends_when == "responseIsEmpty":
            return body == [] or not truthy(body)
        return (response.succeeded or plan.never_error) and truthy(values.get("complete", index))


def _body(response: Response, plan: Plan) -> Any:
    if plan.format == "file":
        return {} if response.content else ""
    if plan.format != "autodetect":
        return response.json_or_text()
    if format_of(response, plan) != "json":
        return response.text()
    return {} if (parsed := response.json()) is UNDEFINED else parsed
