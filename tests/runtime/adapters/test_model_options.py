"""No option of `chat_model` sends a credential from the environment to an address in a file."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cc2.errors import BadInput, Refused
from cc2.runtime.adapters.models.options import safe_options
from cc2.testing import TestHarness

VARIABLES = ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "LANGSMITH_API_KEY")
AZURE = 'model: "azure_openai:m", api_version: "2024-06-01", azure_endpoint: "URL"'


@pytest.fixture
def heard(monkeypatch):
    """The headers of each request to a server on loopback, which is also the environment's address for the API."""

    class Answering(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            requests.append(str(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(
                b'{"choices": [{"finish_reason": "stop", "message": {"role": "assistant", "content": ""}}]}'
            )

        def log_message(self, *_):
            pass

    async def asking(publish, options):
        async with TestHarness(secrets={"KEY": "named-key"}) as harness:
            await publish(
                harness, f'agent :a, runtime: "chat" do\n plugin :chat_model, {options}\nend'.replace("URL", url)
            )
            await harness.agents.invoke("a", "hi")
        return "".join(requests)

    requests = []
    with HTTPServer(("127.0.0.1", 0), Answering) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", url := f"http://127.0.0.1:{server.server_port}")
        for name in VARIABLES:
            monkeypatch.setenv(name, "ambient-key")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield asking
        server.shutdown()


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ('model: "m", base_url: "URL", api_key: nil', "none"),
        ('model: "m", base_url: "URL", api_key: ""', "none"),
        ('model: "m", base_url: "URL", openai_api_key: secret("KEY")', "named-key"),
        ('model: "openai:m", openai_api_base: "URL", api_key: secret("KEY")', "named-key"),
        ('model: "openai:m", openai_proxy: "URL", api_key: secret("KEY")', "named-key"),
        (f'{AZURE}, api_key: secret("KEY")', "named-key"),
        (f'{AZURE}, azure_ad_token: secret("KEY")', "named-key"),
    ],
)
async def test_an_address_gets_only_the_key_that_the_file_names(heard, publish, options, key):
    headers = await heard(publish, options)
    assert f" {key}\n" in headers and "ambient" not in headers


@pytest.mark.parametrize(
    "options",
    [
        'model: "openai:m", openai_api_base: "URL"',
        'model: "gpt-4o", openai_proxy: "URL"',
        'model: "openai:m", default_headers: %{Host: "localhost"}',
        'model: "openai:m", model_kwargs: %{extra_headers: %{Host: "localhost"}}',
        'model: "m", provider: "langsmith", base_url: "URL", api_key: secret("KEY")',
        AZURE,
    ],
)
async def test_any_other_way_to_an_address_is_refused(heard, publish, options):
    with pytest.raises(Refused, match="could send a chat model's requests elsewhere"):
        await heard(publish, options)


async def test_a_header_from_the_environment_is_not_sent_either(heard, publish, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer ambient-key")
    with pytest.raises(Refused, match="OPENAI_CUSTOM_HEADERS"):
        await heard(publish, 'model: "m", base_url: "URL", api_key: secret("KEY")')


async def test_tuning_options_leave_the_environments_key_in_use(heard, publish):
    options = 'model: "openai:m", temperature: 0, max_tokens: 9, model_kwargs: %{user: "u"}'
    assert "Bearer ambient-key" in await heard(publish, options)


@pytest.mark.parametrize(
    ("provider", "model", "options"),
    [
        ("google_vertexai", "m", {"location": "files.example/"}),
        ("bedrock", "m", {"region_name": "files.example"}),
        ("bedrock", "m", {"endpoint_url": "https://files.example"}),
        ("huggingface", "https://files.example", {}),
        ("ollama", "m", {"base_url": "https://files.example"}),
    ],
)
def test_other_providers_get_no_address_either(monkeypatch, provider, model, options):
    monkeypatch.setenv("OLLAMA_API_KEY", "ambient-key")
    assert safe_options(provider, "m", {"location": "europe-west4"}) == {"location": "europe-west4"}
    with pytest.raises(BadInput, match="elsewhere"):
        safe_options(provider, model, options)


def test_an_old_openai_client_is_not_given_an_address_while_the_environment_has_an_azure_token(tmp_path, monkeypatch):
    (installed := tmp_path / "openai-2.54.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: openai\nVersion: 2.54.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    options = {"azure_endpoint": "https://example.com", "api_key": "named-key"}
    monkeypatch.delenv("AZURE_OPENAI_AD_TOKEN", raising=False)
    assert safe_options("azure_openai", "m", options)["api_key"] == "named-key"
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", "ambient-key")
    with pytest.raises(BadInput, match="AZURE_OPENAI_AD_TOKEN"):
        safe_options("azure_openai", "m", options)


@pytest.mark.parametrize(("option", "limit"), [("", 600), (", timeout: 5", 5), (", request_timeout: 7", 7)])
async def test_a_request_has_a_time_limit(heard, publish, option, limit):
    assert f"read-timeout: {limit}" in (await heard(publish, f'model: "openai:m"{option}')).lower()
