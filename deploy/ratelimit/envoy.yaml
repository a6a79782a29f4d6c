# Envoy on port 10000, in front of an application on 8080, asking rlserver on 8081.
# The limits are in config/shop.yaml.
static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: 10000 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: ingress
                use_remote_address: true # so that a client cannot choose its address
                normalize_path: true
                merge_slashes: true
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: shop
                      timeout: 0.1s # leaves time for a disk or a cluster
                      failure_mode_deny: false # the site stays up when rlserver is down
                      enable_x_ratelimit_headers: DRAFT_VERSION_03
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: { cluster_name: rlserver }
                          # If rlserver has a password:
                          # initial_metadata: [{ key: rlserver-token, value: "the password" }]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                route_config:
                  virtual_hosts:
                    - name: shop
                      domains: ["*"]
                      routes:
                        - match: { prefix: /login }
                          route:
                            cluster: app
                            rate_limits:
                              - actions:
                                  - generic_key: { descriptor_key: route, descriptor_value: login }
                                  - remote_address: {}
                        - match: { prefix: /chat }
                          route: { cluster: app }
                          typed_per_filter_config:
                            envoy.filters.http.ratelimit:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimitPerRoute
                              rate_limits:
                                # Ask with 0 hits, and report the cost that the application names.
                                # The application has to refuse a request with no valid X-Api-Key.
                                - actions: &api_key
                                    - request_headers: { header_name: x-api-key, descriptor_key: tokens_of }
                                  hits_addend: { number: 0 }
                                - actions: *api_key
                                  hits_addend: { format: "%RESP(x-tokens-used)%" }
                                  apply_on_stream_done: true
                        - match: { prefix: / }
                          route:
                            cluster: app
                            rate_limits:
                              - actions:
                                  - remote_address: {}
  clusters:
    - name: rlserver
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      health_checks:
        - { timeout: 1s, interval: 5s, unhealthy_threshold: 2, healthy_threshold: 1, grpc_health_check: {} }
      load_assignment:
        cluster_name: rlserver
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8081 } } }
    - name: app
      load_assignment:
        cluster_name: app
        endpoints:
          - lb_endpoints:
              - endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8080 } } }
