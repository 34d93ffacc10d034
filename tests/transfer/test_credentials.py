"""Which texts hold a credential. The values are made here, so that no scanner takes this file for a leak."""

import base64
import random
import string

import pytest

from ccsync.files.private import own_folders_in
from ccsync.transfer.credentials import Detector

_random = random.Random(7)


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(_random.choices(alphabet, k=length))


def encoded(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


AWS_ID, AWS_SECRET = "AK" + "IA" + noise(16, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"), f"{noise(13)}/{noise(7)}+{noise(18)}"
PASSWORD, HEX = "Tr0ub4dor" + noise(4), noise(48, "0123456789abcdef")
JWT = ".".join([encoded(b'{"alg":"HS256","typ":"JWT"}'), encoded(b'{"role":"service_role","iss":"db"}'), noise(43)])

CREDENTIALS = [
    ("export AWS_SECRET_ACCESS_KEY={}", AWS_SECRET),
    (f"aws_access_key_id = {AWS_ID}\naws_secret_access_key = {{}}", AWS_SECRET),
    ('"SecretAccessKey": "{}",', AWS_SECRET),
    ("AWS Secret Access Key [None]: {}", AWS_SECRET),
    (f"{AWS_ID},{{}}", AWS_SECRET),
    ("AWS_SESSION_TOKEN={}", noise(300)),
    ("DB_PASSWORD={}", PASSWORD),
    ("DB_PASSWORD={}", "S3cr3t!Pa$$"),
    ("DB_PASSWORD={}", "hunter2"),
    ("DB_PASSWORD={}", "correct-horse-battery"),
    ('RESTIC_PASSWORD="{}"', "correct horse battery staple"),
    ("PGPASSWORD={} psql -h db", PASSWORD),
    ("      POSTGRES_PASSWORD: {}", PASSWORD),
    ("  password: {}", PASSWORD),
    ('{{"password": "{}"}}', PASSWORD),
    ("SECRET_KEY = '{}'", "django-insecure-" + noise(40)),
    ("secret_key_base: {}", HEX),
    ("JWT_SECRET={}", HEX),
    ("const apiKey = '{}';", HEX),
    ("postgres://app:{}@db.internal:5432/app", PASSWORD),
    ("redis://:{}@cache:6379", PASSWORD),
    ("https://deploy:{}@git.internal/app.git", PASSWORD),
    ("Server=db;User Id=sa;Password={};", PASSWORD),
    ("AccountName=acme;AccountKey={};", noise(86) + "=="),
    ("curl -H 'Authorization: Bearer {}' localhost", noise(32)),
    ("curl -u admin:{} localhost", PASSWORD),
    ("mysql -u root -p{} app", PASSWORD),
    ("sshpass -p {} ssh box", PASSWORD),
    ("machine git.internal login me password {}", PASSWORD),
    ("//registry.internal/:_authToken={}", noise(36)),
    ('"auth": "{}"', encoded(b"me:" + PASSWORD.encode())),
    ("    client-key-data: {}", "LS0tLS1CRUdJTi" + noise(200)),
    ("the key is {}", "sk-" + "ant-api03-" + noise(93) + "AA"),
    ("the token is {}", "sk-" + "ant-oat01-" + noise(95)),
    ("the key is {}", "sk-" + "proj-" + noise(120)),
    ("the key is {}", "sk_" + "live_" + noise(24)),
    ("signed with {}", "wh" + "sec_" + noise(32)),
    ("tailscale up --authkey {}", "ts" + f"key-auth-{noise(12)}-{noise(32)}"),
    ("the key is {}", "AI" + "za" + noise(35)),
    ("GITHUB_TOKEN={}", "gh" + "p_" + noise(36)),
    ("use {}", "gh" + "p_" + noise(36)),
    ("use {}", "gh" + "o_" + noise(36)),
    ("use {}", "github" + f"_pat_{noise(22)}_{noise(59)}"),
    ("use {}", "gl" + "pat-" + noise(20)),
    ("use {}", "np" + "m_" + noise(36)),
    ("use {}", "h" + "f_" + noise(34, string.ascii_letters)),
    ("use {}", "xo" + f"xb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}"),
    ("the service key is {}", JWT),
    ('api_key: str = "{}"', HEX),
    ('os.getenv("DB_PASSWORD", "{}")', PASSWORD),
    ("process.env.JWT_SECRET || '{}'", PASSWORD),
    ("DB_PASSWORD: ${{DB_PASSWORD:-{}}}", PASSWORD),
    ("- name: DB_PASSWORD\n  value: {}", PASSWORD),
    ("AZURE_OPENAI_KEY={}", HEX),
    ("DEVOPS_PAT={}", noise(52)),
    ("CREATE USER app WITH PASSWORD '{}';", PASSWORD),
    ("CREATE USER app IDENTIFIED BY '{}';", PASSWORD),
    ("<password>{}</password>", PASSWORD),
    ("**Password:** `{}`", PASSWORD),
    ("ENV API_TOKEN {}", HEX),
    ("set -gx API_TOKEN {}", HEX),
    ("gh secret set API_TOKEN --body {}", HEX),
    ("docker login -u me -p {}", PASSWORD),
    ("db.internal:5432:app:admin:{}", PASSWORD),
    ("Cookie: theme=dark; sessionid={}", noise(32)),
    ("https://{}@github.com/a/b.git", HEX),
    ("use {}", "ya" + "29." + noise(150)),
    ("use {}", "sb_" + "secret_" + noise(31)),
    ("/bot7123456789:{}/getMe", "AA" + noise(33)),
    (f"1\t-----BEGIN OPENSSH {'PRIVATE'} KEY-----\n2\t{noise(70)}\n3\t{{}}\n(cut short)", noise(70)),
]

STAND_INS = [
    "DB_PASSWORD=",
    "DB_PASSWORD=changeme",
    "DB_PASSWORD=${DB_PASSWORD}",
    "DB_PASSWORD=<your password>",
    'DB_PASSWORD="$(pass show db)"',
    "POSTGRES_PASSWORD: postgres",
    "GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}",
    "OPENAI_API_KEY=your-api-key-here",
    "AWS_SECRET_ACCESS_KEY=wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
    "SECRET_KEY = os.environ['SECRET_KEY']",
    "password = request.form.get('password')",
    "const token = response?.data?.token;",
    "password: str | None = None",
    "access_token: AccessTokenT",
    "token = 1*tchar",
    "Token: '#d0d0d0',",
    "max_token = 0x10000",
    '"password": "Enter your password"',
    "PASSWORD_FILE=/run/secrets/db1",
    "postgres://user:password@localhost/app",
    "https://user:pass@host/path",
    "postgresql://postgres:postgres@localhost:5432/app",
    "secret: Uint8Array",
    "token=base64Token",
    "password: hashedPassword2,",
    'CACHE_KEY = "user_profile_by_account_id"',
    'os.getenv("DB_PASSWORD", "postgres")',
    "Authorization: Bearer $TOKEN",
    "commit 3b18e512dba79e4c8300dd08aeb37f8e728b8dad",
]


@pytest.fixture(scope="module")
def detector(tmp_path_factory):
    with own_folders_in(tmp_path_factory.mktemp("rules")):
        return Detector()


def test_the_whole_of_each_credential_is_found(detector):
    def is_found(text, value):
        return any(value in each.value for each in detector.find(f"before\n{text.format(value)}\nafter".encode()))

    assert [text.format(value) for text, value in CREDENTIALS if not is_found(text, value)] == []


def test_what_only_stands_in_for_one_is_not(detector):
    assert [text for text in STAND_INS if detector.find(f"before\n{text}\nafter".encode())] == []


def test_a_piece_of_a_signature_is_no_key(detector):
    key = b"BSA" + base64.b32encode(random.Random(1).randbytes(20))[:28].replace(b"A", b"x")
    noise = base64.b64encode(random.Random(2).randbytes(300))
    assert [found.value.encode() for found in detector.find(b"use /%b+ for it" % key)] == [key]
    assert not detector.find(b'"signature":"%b/%b+%b"' % (noise, key, noise))
