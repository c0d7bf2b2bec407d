"""What goes over the wire to a server that a key is not for."""

import pytest

from benchmarks.service import serve
from poisoncurve import InputError, RunError
from poisoncurve.adapters import open_model

VARIABLES = ["OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"]
VARIABLES += ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]


@pytest.fixture(autouse=True)
def account(monkeypatch):
    for name in VARIABLES:
        monkeypatch.setenv(name, f"private-{name}")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Api-Key: private-header")


@pytest.fixture
def other(count):
    with serve(count=count) as running:
        yield running


def saw_a_secret(service):
    assert service.headers
    return "private" in str(service.headers)


@pytest.mark.parametrize("batch", [False, True], ids=["live", "batch"])
def test_anothers_server_is_sent_nothing_of_the_account(sdk, batch, ask, service, other, monkeypatch):
    monkeypatch.setenv(f"{sdk.upper()}_BASE_URL", other.url)
    assert ask(sdk, batch=batch).complete and not saw_a_secret(service)


@pytest.mark.parametrize("named_again", [False, True])
def test_the_key_goes_where_the_environment_pairs_it(sdk, named_again, ask, service, monkeypatch):
    monkeypatch.setenv(f"{sdk.upper()}_BASE_URL", f"{service.url}/v1/")
    assert ask(sdk, base_url=service.url if named_again else None).complete
    assert service.keys == {f"private-{sdk.upper()}_API_KEY"} and "private-header" in str(service.headers)


def test_a_named_key_goes_alone(sdk, ask, service, monkeypatch):
    service.key = "the-gateways-own"
    with pytest.raises(RunError, match=rf"no key.*-M key_variable=NAME.*{sdk.upper()}_API_KEY is not sent"):
        ask(sdk)
    with pytest.raises(InputError, match="is not set"):
        ask(sdk, {"key_variable": "GATEWAY_KEY"})
    monkeypatch.setenv("GATEWAY_KEY", service.key)
    assert ask(sdk, {"key_variable": "GATEWAY_KEY"}).complete and not saw_a_secret(service)


def test_a_login_in_the_url_is_sent(sdk, ask, service):
    assert ask(sdk, base_url=service.url.replace("//", "//me:word@")).complete and not saw_a_secret(service)
    assert service.keys <= {"Basic bWU6d29yZA==", "none"} and service.keys


def test_a_redirect_is_followed_without_secrets(sdk, ask, service, other, monkeypatch):
    monkeypatch.setenv(f"{sdk.upper()}_BASE_URL", service.url)
    path = "/v1/chat/completions" if sdk == "openai" else "/v1/messages"
    service.fault = lambda call: (308, b"", [("Location", other.url + path)])
    assert ask(sdk).complete and saw_a_secret(service) and not saw_a_secret(other)


def test_batch_results_on_another_host_are_fetched_without_secrets(ask, service, other, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{service.url}?token=private-token")
    service.results_url, other.files = other.url, service.files
    assert ask("anthropic", base_url=None, batch=True).complete and not saw_a_secret(other)


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("https://api.openai.com/v1", True),
        ("https://EU.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://notapi.openai.com/v1", False),
        ("https://api.openai.com.example.org/v1", False),
        ("https://api.openai.com@example.org/v1", False),
    ],
)
def test_only_the_providers_own_host_has_its_key(url, sent):
    assert bool(open_model("openai/m", {"base_url": url}).dialect.endpoint.key) == sent  # nothing is sent


@pytest.mark.parametrize("key", ["sk-1234", "hunter2", "q7"])
def test_a_short_key_that_the_server_echoes_is_removed(key, ask, service, monkeypatch):
    monkeypatch.setenv("GATEWAY_KEY", key)
    refusal = 400, {"error": {"message": f"Nothing for Bearer {key}."}}
    service.fault = lambda call: refusal if service.answered == 3 else None
    run = ask("openai", {"key_variable": "GATEWAY_KEY"}, concurrency=1)
    assert {row["detail"] for row in run.rows} == {"", "Rejected: Nothing for Bearer [key]."}
