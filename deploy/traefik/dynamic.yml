# The routers and services for traefik.yml.

http:
  routers:
    site:
      entryPoints: [web]
      rule: PathPrefix(`/`)
      middlewares: [rate-limit]
      service: app
    rlserver:
      entryPoints: [rlserver]
      rule: Path(`/auth`)
      middlewares: [rlserver-token]
      service: rlserver-or-admit # to refuse requests in an outage: rlserver

  middlewares:
    rate-limit:
      forwardAuth:
        address: http://127.0.0.1:9381/auth
        trustForwardHeader: false
        maxResponseBodySize: 4096
        # Traefik shows the visitor these only with a refusal. Otherwise they go to the
        # application, which can copy them to its response.
        authResponseHeaders: [X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset]
    rlserver-token:
      headers:
        customRequestHeaders:
          Rlserver-Token: {{ env "RLSERVER_TOKEN" | quote }}

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
    rlserver-or-admit:
      failover:
        service: rlserver
        fallback: ping@internal
        errors:
          status: ["502-504"]
    rlserver:
      loadBalancer:
        serversTransport: rlserver
        servers:
          - url: http://127.0.0.1:9380

  serversTransports:
    rlserver:
      forwardingTimeouts:
        dialTimeout: 500ms
        responseHeaderTimeout: 500ms
