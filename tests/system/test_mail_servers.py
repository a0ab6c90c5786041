"""The recipes in deploy/mail, on Debian's Postfix and Dovecot.

They run with their usual paths and ports, in namespaces of the test's own whose only network is
loopback and whose processes end with the test.
"""

import json
import re
import subprocess
from pathlib import Path

import pytest
from mail import mbox, message
from programs import BUILD, ROOT, run, wait_for

USER = "ann@example.test"

PRIVATE_FOLDERS = """
ip link set lo up
cp -a /etc "$1/etc" && mount --bind "$1/etc" /etc
for folder in /run /var/spool/postfix /var/lib/postfix /var/lib/dovecot /var/mail /var/log; do
  mount -t tmpfs -o mode=755 none $folder
done
echo up && exec cat
"""

# A site with one virtual domain, as it was before learnd.
SITE = """
cp /usr/share/postfix/master.cf.dist /etc/postfix/master.cf
cat >/etc/postfix/main.cf <<END
compatibility_level = 3.6
myhostname = mx.example.test
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mydestination =
alias_maps =
recipient_delimiter = +
smtpd_peername_lookup = no
default_transport = error
virtual_mailbox_domains = example.test
virtual_transport = lmtp:unix:/run/dovecot/lmtp
maillog_file = /var/log/mail.log
END
echo 'log_path = /var/log/dovecot.log
listen = 127.0.0.1
ssl = no
first_valid_uid = 1
mail_location = maildir:~/Maildir
passdb {
  driver = static
  args = password=secret
}
userdb {
  driver = static
  args = uid=mail gid=mail home=/var/mail/%u
}
namespace inbox {
  mailbox Papierkorb {
    auto = create
    special_use = \\Trash
  }
  mailbox Trash {
    auto = create
  }
}' >/etc/dovecot/local.conf
sed -i /auth-system/d /etc/dovecot/conf.d/10-auth.conf
rm /etc/dovecot/conf.d/10-ssl.conf
chown mail /var/mail
chown postfix /var/lib/postfix
"""

START = """
postconf -F '*/*/chroot = n'
postfix start
dovecot
"""


def documented_steps():
    page = (ROOT / "docs/mail-servers.md").read_text()
    return re.search(r"```sh\n(cd deploy/mail\n.*?)```", page, re.DOTALL)[1]


class Site:
    def __init__(self, holder):
        spaces = {"net": "net", "mount": "mnt", "pid": "pid_for_children"}
        self.enter = [
            "nsenter",
            *(f"--{kind}=/proc/{holder}/ns/{name}" for kind, name in spaces.items()),
        ]
        self.root = Path(f"/proc/{holder}/root")

    def run(self, *command, **options):
        return run(*self.enter, *command, **options).stdout

    def shell(self, script):
        # Daemons keep their output open, so it goes to a file.
        script = f"exec >/var/log/out 2>&1; cd {ROOT}\n{script}"
        done = run(*self.enter, "sh", "-ec", script, check=False)
        assert done.returncode == 0, (self.root / "var/log/out").read_text()

    def imap(self, mailbox, command):
        url = f"imap://127.0.0.1/{mailbox}"
        return self.run("curl", "-sS", "--noproxy", "*", "-u", f"{USER}:secret", url, "-X", command)

    def stored(self):
        return {
            path.name.split(":")[0]: path
            for path in self.root.glob("var/mail/*/Maildir/**/[nc][eu][wr]/*")
        }

    def deliver(self, mail, to=USER):
        """Sends by SMTP, and gives the file that Dovecot stores."""
        before = self.stored()
        envelope = ["--mail-from", "sender@example.org", "--mail-rcpt", to]
        self.run(
            "curl",
            "-sS",
            "--noproxy",
            "*",
            "smtp://127.0.0.1",
            *envelope,
            "--crlf",
            "-T",
            "-",
            input=mail,
            text=False,
        )
        try:
            (name,) = wait_for(lambda: self.stored().keys() - before, "delivery", 20)
        except AssertionError:
            pytest.fail("".join(log.read_text() for log in self.root.glob("var/log/*")))
        return self.stored()[name]

    def learnctl(self, *arguments, **options):
        return self.run(BUILD / "bin/learnctl", "--server", "127.0.0.1:7070", *arguments, **options)

    def position(self):
        return json.loads(self.learnctl("model", "show", "spam", "--json"))["position"]


@pytest.fixture
def site(tmp_path):
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [*unshare, "sh", "-ec", PRIVATE_FOLDERS, "-", tmp_path], **pipes
    ) as holder:
        assert holder.stdout.readline() == b"up\n"
        site = Site(holder.pid)
        site.shell(SITE)
        site.shell(documented_steps())
        site.shell(START)
        yield site


def test_mail_is_filed_and_moving_it_teaches(site, start_server, tmp_path):
    unmarked = site.deliver(message(False, 99))
    assert "X-Spam" not in unmarked.read_text(), "with learnd down, mail passes"

    learnd = [*site.enter[:2], BUILD / "bin/learnd", "--data-dir", tmp_path / "store"]
    start_server("--spamd-listen", "127.0.0.1:7830", command=learnd)
    for label in ("ham", "spam"):
        site.learnctl("spam", "learn", f"--{label}", input=mbox(label == "spam"), text=False)

    ham = site.deliver(b"X-Spam-Flag: YES\n" + message(False, 100))
    assert ".Junk" not in ham.parts
    assert "X-Spam-Status: No" in ham.read_text()
    for number in range(100, 103):
        assert ".Junk" in site.deliver(message(True, number)).parts

    taught = site.position()
    site.imap("Junk", "UID MOVE 1 Trash")
    site.imap("Junk", "UID MOVE 2 Papierkorb")
    assert site.position() == taught, "emptying Junk teaches nothing"

    site.imap("Junk", "UID MOVE 3 INBOX")
    site.imap("INBOX", "UID MOVE 2 Junk")
    assert site.position() == taught + 2
    # What Dovecot taught is the message that was sent, whatever delivery added to it.
    for label, mail in (("--ham", message(True, 102)), ("--spam", message(False, 100))):
        said = site.learnctl("spam", "learn", label, "--user", USER, input=mail, text=False)
        assert said.startswith(b"duplicate")
    assert ".Junk" not in site.deliver(message(True, 102)).parts
    assert ".Junk" in site.deliver(message(True, 102), to="ben@example.test").parts
    assert "Error" not in (site.root / "var/log/dovecot.log").read_text()
