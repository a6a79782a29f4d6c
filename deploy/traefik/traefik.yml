# Rate limits for a site behind Traefik 3.7 or later. In this directory, start
#
#     rlserver --rules ../rules.toml --api 9380
#     RLSERVER_TOKEN=password traefik --configFile traefik.yml
#
# The [[routes]] of the rules file say which requests are limited. While rlserver is
# down or takes over 500 ms, requests are admitted.

global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8080 # your site's address
    asDefault: true
    http:
      # Keep this far below rlserver's 1 MiB. Past that, rlserver hangs up, which looks like an outage.
      maxHeaderBytes: 32768

  # ForwardAuth cannot admit on a failure or send a password, so it asks through this
  # entry point, which does both. Keep it on loopback.
  rlserver:
    address: 127.0.0.1:9381
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
      notAppendXForwardedFor: true

ping:
  manualRouting: true

providers:
  file:
    filename: dynamic.yml
