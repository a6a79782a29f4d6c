# Rate limits for a site behind Envoy, by ext_authz. Start
#
#     rlserver --rules rules.toml --api 9380
#     envoy -c envoy-ext-authz.yaml
#
# The [[routes]] of the rules file say which requests are limited. While rlserver is
# down or takes over 500 ms, requests are admitted.
#
# This file follows Envoy's reference. Unlike the other proxies, Envoy is not run by
# the tests, so check it with "envoy --mode validate -c envoy-ext-authz.yaml".

static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: 8080 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: site
                # This appends the visitor's address to X-Forwarded-For. Without it, visitors choose their own $ip.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: site
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: app }
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      failure_mode_allow: true # to refuse requests in an outage: false
                      # List every header that a route's keys name. Host and Authorization are always sent.
                      allowed_headers:
                        patterns:
                          - exact: x-forwarded-for
                          - exact: x-api-key
                      http_service:
                        server_uri: { uri: "http://127.0.0.1:9380", cluster: rlserver, timeout: 0.5s }
                        path_prefix: /auth
                        authorization_request:
                          headers_to_add:
                            - { key: Rlserver-Token, value: "" } # rlserver's password, if it has one
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns:
                              - prefix: x-ratelimit-
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 3000 }
    - name: rlserver
      connect_timeout: 0.5s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          # Envoy closes an idle connection before rlserver does, so no request meets a closed one.
          common_http_protocol_options: { idle_timeout: 60s }
          explicit_http_config: { http_protocol_options: {} }
      load_assignment:
        cluster_name: rlserver
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 9380 }
