"""Why a request failed. No text here holds a URL's path or query, since a credential may be in them."""

from typing import Any

from kovan_engine.errors import NodeError
from kovan_engine.http.messages import Response
from kovan_engine.model.values.text import stringify

_MOST_QUOTED = 1000
_NAMES = {"ECONNABORTED": "AxiosError", "ERR_FR_TOO_MANY_REDIRECTS": "Error [ERR_FR_TOO_MANY_REDIRECTS]"}


class RequestFailed(NodeError):
    """The server gave no answer, or one that is not a success. `code` is Node's, which workflows branch on."""

    def __init__(self, message: str, description: str | None, *, code: str, response: Response | None = None) -> None:
        status = response.status if response else None
        super().__init__(message, description, name="NodeApiError", httpCode=str(status or code))
        self.code = code
        self.response = response

    def as_json(self) -> dict[str, Any]:
        """The object that stands in `json.error`, or that user code catches."""
        status = {"status": self.response.status} if self.response else {}
        name = "AxiosError" if self.response else _NAMES.get(self.code, "Error")
        return {"message": self.message, "name": name, "stack": f"{name}: {self.message}", "code": self.code, **status}


def bad_status(response: Response, message: str) -> RequestFailed:
    code = "ERR_BAD_REQUEST" if 400 <= response.status < 500 else "ERR_BAD_RESPONSE"
    return RequestFailed(message, response.text()[:_MOST_QUOTED] or response.reason, code=code, response=response)


def status_with_body(response: Response, body: Any) -> RequestFailed:
    """Workflows cut the body back out of this message, so it keeps n8n's form."""
    return bad_status(response, f"{response.status} - {stringify(body)}")
