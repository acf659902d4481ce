"""One call to the judge's server. Whether to try again is for judge.py to decide."""

import urllib.request
from dataclasses import replace
from urllib.parse import urlsplit

import aiohttp

from trackscore._rows.values import sendable
from trackscore_server.verifiers.judge import replies
from trackscore_server.verifiers.judge.replies import ModelAnswer
from trackscore_server.verifiers.settings import JUDGE_KEY_VARIABLE, JudgeSettings

# Room for a model that reasons first. With no limit, an answer could keep the judge writing until time is up.
_MAX_TOKENS = 2048
_MOST_REPLY_BYTES = 1 << 20
_CONNECT_SECONDS = 10
_MOST_CAUSE_CHARACTERS = 300


class CallError(Exception):
    """The message never holds the key."""


class TryAgain(CallError):
    """The server is out of reach, overloaded or broken, for now."""

    def __init__(self, cause: str, after_seconds: float = 0) -> None:
        super().__init__(cause)
        self.after_seconds = after_seconds


class Refused(CallError):
    """The key, the address or the model's name is wrong."""


class Rejected(CallError):
    """The server will not answer this prompt, as when that is too long for it."""


class Endpoint:
    """Build and use it on one event loop."""

    def __init__(self, settings: JudgeSettings, key: str) -> None:
        url = urlsplit(settings.endpoint or "")
        path = url.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        self._url, self._model, self._key = url._replace(path=path).geturl(), settings.model, key
        # Clusters set http_proxy for downloads, and a judge beside the trainer is never behind that.
        is_direct = url.scheme == "http" or urllib.request.proxy_bypass(url.netloc)
        self._proxy = None if is_direct else urllib.request.getproxies().get("https")
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._unknown_fields: set[str] = set()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
        )

    async def ask(self, prompt: str) -> ModelAnswer:
        """Raises a `CallError`. It has no time limit, so the caller must set one."""
        messages = [{"role": "user", "content": prompt}]
        body = replies.without_unknown(
            {"model": self._model, "messages": messages, "temperature": 0, "max_tokens": _MAX_TOKENS},
            self._unknown_fields,
        )
        status, text, pause = await self._post(body)
        if status == 200:
            return self._answer_in(text)
        cause = self._cause(f"HTTP {status}: {text}")
        if status in replies.MALFORMED and (unknown := replies.named_as_unknown(text, body)):
            self._unknown_fields.update(unknown)
            raise TryAgain(cause)
        if status in replies.UNAVAILABLE or status >= 500:
            raise TryAgain(cause, float(pause) if pause.isdecimal() and len(pause) < 6 else 0)
        raise (Refused if status in replies.REFUSED or status < 400 else Rejected)(cause)

    async def close(self) -> None:
        await self._session.close()

    async def _post(self, body: replies.Json) -> tuple[int, str, str]:
        """The status, the body and the header Retry-After."""
        data = bytearray()
        try:
            # A redirect would take the prompts, and perhaps the key, to a host that nobody configured.
            async with self._session.post(
                self._url, json=body, headers=self._headers, proxy=self._proxy, allow_redirects=False
            ) as response:
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > _MOST_REPLY_BYTES:
                        raise TryAgain(f"its reply has over {_MOST_REPLY_BYTES:,} bytes")
        except (aiohttp.ClientError, OSError) as error:
            raise TryAgain(self._cause(f"{type(error).__name__}: {error}")) from None
        return response.status, data.decode(errors="replace"), response.headers.get("Retry-After", "")

    def _answer_in(self, text: str) -> ModelAnswer:
        try:
            answer = replies.read_reply(text)
        except replies.NoAnswer as error:
            raise TryAgain(self._cause(str(error))) from None
        except replies.Withheld as error:
            raise Rejected(self._cause(str(error))) from None
        return replace(answer, completion=self._safe(answer.completion))

    def _cause(self, text: str) -> str:
        return " ".join(self._safe(text)[:_MOST_CAUSE_CHARACTERS].split())

    def _safe(self, text: str) -> str:
        return sendable(replies.without_key(text, self._key, JUDGE_KEY_VARIABLE))
