# Limits for ../envoy.yaml: rlserver --grpc 8081 --envoy-config deploy/ratelimit/config
domain: shop
descriptors:
  # Each address has a count of its own.
  - key: remote_address
    rate_limit:
      unit: minute
      requests_per_unit: 600

  # Five tries in any 15 minutes. algorithm and unit_multiplier are rlserver's own.
  - key: route
    value: login
    descriptors:
      - key: remote_address
        rate_limit:
          algorithm: sliding
          unit: minute
          unit_multiplier: 15
          requests_per_unit: 5

  # A budget of tokens for each calendar month, charged once the response is known.
  - key: tokens_of
    rate_limit:
      unit: month
      requests_per_unit: 1000000
