# Credentials that Kingfisher's own rules pass over. Most have no shape of their own, and are known by what stands before
# them. The first group of each pattern is the value. `credentials.py` drops those that only stand in for one.
rules:
  - name: AWS secret key
    id: ccsync.shaped.aws
    pattern: '(?i)(?:secret[ _-]?(?:access[ _-]?)?key|aws[_-]?secret\w{0,12})(?: \[[\w*]{0,24}\])?["''*`]{0,3}[ \t]*[:=>]{0,2}[ \t*`]*["'']?([A-Za-z0-9/+]{40})(?:[^A-Za-z0-9/+=]|$)'
  - name: AWS secret key
    id: ccsync.shaped.aws-after-id
    pattern: '(?:AKIA|ASIA)[A-Z0-9]{16}["''\s,;:|]{1,8}([A-Za-z0-9/+]{40})(?:[^A-Za-z0-9/+=]|$)'
  - name: Password or token in a variable
    id: ccsync.variable
    pattern: '(?:PASS(?:WORD|WD|PHRASE)|_PASS|_PWD|SECRET|TOKEN|(?:API|ACCESS|PRIVATE|SECRET|ENCRYPTION|SIGNING|MASTER|APP|AUTH|LICENSE|ROLE)_?KEY(?:_BASE)?)(?:=|: +|\s+value: +["'']?)([^\s"''`]{6,})'
  - name: Password or token in a setting
    id: ccsync.quoted
    pattern: '(?i)(?:pass(?:word|wd|phrase)|[_.-]pass|[_.-]pwd|secret|token|(?:api|access|private|secret|encryption|signing|master|account)[_-]?key(?:_base)?)["'']?\]?[ \t]*(?:=>?|:=?|: \w{1,12} =|\|\||\?\?)[ \t]*b?["'']([^\n"'']{6,})["'']'
  - name: Password or token in a setting
    id: ccsync.bare
    pattern: '(?i)(?:password|passwd|secret|token|(?:api|access|secret|account)[_-]?key(?:_base)?|;pwd|\b_auth)(?:[ \t]*=[ \t]*|:[ \t]+)([^\s"''`;&,]{6,})'
  - name: Password or token in a variable
    id: ccsync.passphrase
    pattern: '[A-Z]*(?:PASSWORD|PASSWD|PASSPHRASE|_PASS)=["'']([^\n"'']{12,80})["'']'
  - name: Password or token in a variable
    id: ccsync.key
    pattern: '[A-Z]_(?:KEY|PAT|TOKEN_[A-Z]{1,20})(?: ?= ?|: )["'']?([A-Za-z0-9+/_-]{20,}={0,2})'
  - name: Password or token in a variable
    id: ccsync.beside
    pattern: '(?:\(["''][A-Z_]{0,40}(?:PASSWORD|_PASS|SECRET|TOKEN|_KEY)["''], *["'']|(?:ENV|setenv|setx|set -\w{1,3}|secret set) [A-Z_]{0,40}(?:PASSWORD|_PASS|SECRET|TOKEN|_KEY) (?:--body |-b )?["'']?)([^\s"''`]{6,})'
  - name: Password or token in a variable
    id: ccsync.default
    pattern: '(?:PASSWORD|_PASS|SECRET|TOKEN|_KEY):-([^\s"''`}]{6,})\}'
  - name: Password or token in a setting
    id: ccsync.marked-up
    pattern: '(?i)(?:<(?:password|secret|token|api-?key)>|(?:password|secret|token|api key)(?:\*\*:|:\*\*|:) `|(?:password|identified by) '')([^\s<''`]{6,})[<''`]'
  - name: Password in a .pgpass
    id: ccsync.pgpass
    pattern: '\w:[56]\d{3}:[\w*-]{1,40}:[A-Za-z][\w.-]{0,40}:([^\s:"]{6,})[\r\n"]'
  - name: Password in a URL
    id: ccsync.url
    pattern: '[a-z][a-z0-9+]{1,30}://[^\s:/@"''`]{0,100}:([^\s/@"''`]{6,})@[\w\[]'
  - name: Authorization header
    id: ccsync.header
    pattern: '(?i)(?:authorization["'']?[ \t]*[:=][ \t]*["'']?(?:bearer|basic|token) +|x-(?:api-key|auth-token)["'']?: *["'']?|"auth": *"|cookie: [^\n]{0,200}(?:sess|sid|auth|token)[\w.-]{0,20}=)([\w.~+/=%-]{12,})'
  - name: Password on a command line
    id: ccsync.argument
    pattern: '(?:--(?:password|token|api-key|client-secret) +|sshpass +-p *|(?:docker|podman|az) login [^\n]{0,100}-p +|mysql\w{0,6} [^\n]{0,100} -p|redis-cli [^\n]{0,100}-a +|curl [^\n]{0,200}(?:-u|--user) +["'']?[\w.@-]{1,60}:|login +\S{1,60}\s+password +)["'']?([^\s"''`]{6,})'
  - name: Claude token
    id: ccsync.shaped.anthropic
    pattern: '\b(sk-ant-[a-z]{3,8}\d\d-[\w-]{40,})'
  - name: JSON Web Token
    id: ccsync.shaped.jwt
    pattern: '\b(eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,})'
  - name: OpenAI key
    id: ccsync.shaped.openai
    pattern: '\b(sk-(?:proj|svcacct|admin)-[\w-]{40,})'
  - name: Webhook signing secret
    id: ccsync.shaped.webhook
    pattern: '\b(whsec_[A-Za-z0-9+/]{24,})'
  - name: Tailscale key
    id: ccsync.shaped.tailscale
    pattern: '\b(tskey-[a-z]{3,8}-[\w-]{24,})'
  - name: Kubernetes client key
    id: ccsync.shaped.kubernetes
    pattern: 'client-key-data"?: *"?([A-Za-z0-9+/]{100,}={0,2})'
  - name: Google access token
    id: ccsync.shaped.google
    pattern: '\b(ya29\.[\w.-]{50,})'
  - name: Supabase key
    id: ccsync.shaped.supabase
    pattern: '\b(sb_secret_[\w-]{20,})'
  - name: Telegram bot token
    id: ccsync.shaped.telegram
    pattern: '\d{8}:(AA[\w-]{33})'
  - name: Token in a URL
    id: ccsync.url-token
    pattern: 'https://([A-Za-z0-9_]{36,})@git'
  - name: Private key
    id: ccsync.shaped.private-key
    pattern: 'BEGIN [A-Z ]{0,12}PRIVATE KEY-----((?:\r?\n[^\n]{0,40}?[A-Za-z0-9+/]{60,}={0,2})+)'
