production:
  url: <%= ENV.fetch('DATABASE_URL') %>
  # Bug: Puma has 12 threads.
  pool: 2
  checkout_timeout: 60
