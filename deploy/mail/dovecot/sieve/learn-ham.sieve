require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables", "special-use"];

# Deleting junk does not make it ham.
if environment :matches "imap.mailbox" "*" {
  set "mailbox" "${1}";
}
if anyof(specialuse_exists "${mailbox}" "\\Trash",
         string :matches "${mailbox}" ["*Trash*", "*Deleted*", "*Junk*", "*Spam*"]) {
  stop;
}

if environment :matches "imap.user" "*" {
  pipe :copy "learnd-teach" ["ham", "${1}"];
}
