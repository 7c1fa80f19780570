import json

import pytest

from pigoal.actors.agent.clients.faults import Failure, kind_of, one_line, retry_after


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "Your input exceeds the context window of this model.", "overflow"),
        (400, "Input tokens exceed the configured limit of 272000 tokens.", "overflow"),
        (400, "input length and `max_tokens` exceed context limit: 9 + 2 > 10", "overflow"),
        (
            400,
            "The input token count (12) exceeds the maximum number of tokens allowed",
            "overflow",
        ),
        (400, "request (9000 tokens) exceeds the available context size (4096 tokens)", "overflow"),
        (500, "Context size has been exceeded.", "overflow"),
        (400, "The prompt (length 9) is longer than the maximum model length of 8", "overflow"),
        (429, "Request too large for gpt on tokens per min (TPM): Limit 30000", "overflow"),
        (429, "Rate limit reached. Please reduce the length of the messages.", "rate_limit"),
        (429, "You exceeded your current quota. RESOURCE_EXHAUSTED", "rate_limit"),
        (500, "tools param requires --jinja flag", "refused"),
        (None, "rate_limit_error", "rate_limit"),
        (None, "context_length_exceeded", "overflow"),
        (None, "something went wrong", "outage"),
    ],
)
def test_the_words_decide_where_the_status_does_not(status, words, kind):
    assert kind_of(Failure(words, status)) == kind


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("Thu, 01 Jan 1970 00:02:00 GMT", 20),
        ("Thu, 01 Jan 1970 00:01:00 GMT", 0),
        ("-5", 0),
        ("inf", None),
        ("nan", None),
        ("soon", None),
    ],
)
def test_retry_after_is_a_finite_wait_or_none(header, seconds):
    assert retry_after(Failure("", 429, {"retry-after": header}), now=100) == seconds


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ('[{"error": {"message": "In a list."}}]', "In a list."),
        ('{"error": "Not Found", "message": "Beside it."}', "Beside it."),
        ('{"error": {"message": "Upstream", "metadata": {"raw": "busy"}}}', "Upstream: busy"),
        ('litellm.APIError: AnthropicException - {"error": {"message": "Inside."}}', "Inside."),
        ("Failed.\nTraceback (most recent call last):\n  File", "Failed."),
        (
            "Incorrect key sk-proj-****abcd at http://me:pw@host/?key=k",
            "Incorrect key [key] at http://[key]@host/?key=[key]",
        ),
        (json.dumps({"message": "x" * 9000}), "x" * 599 + "…"),
    ],
    ids=lambda text: text[:12],
)
def test_the_message_is_found_and_cleaned(body, line):
    assert one_line(body, {}) == line
