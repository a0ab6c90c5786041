"""Made-up mail for the tests of spamc and the mail servers."""

import random


def message(spam, number, to="reader@example.test"):
    draw = random.Random(2 * number + spam)
    own = "prize pills casino loan winner offer" if spam else "agenda patch lunch draft minutes bug"
    words = f"{own} the and of to in for with your this please today".split()
    subject, body = (" ".join(draw.choices(words, k=count)) for count in (4, 60))
    return (
        f"From: sender{draw.randrange(30)}@example.org\nTo: {to}\nSubject: {subject}\n"
        "Date: Thu, 1 Jan 2026 10:00:00 +0000\n"
        f"Message-ID: <{draw.random()}@example.org>\n\n{body}\n"
    ).encode()


def mbox(spam, count=40):
    envelope = b"From a@example.org Thu Jan  1 10:00:00 2026\n"
    return b"".join(envelope + message(spam, number) + b"\n" for number in range(count))
