# frozen_string_literal: true

require 'socket'

# Another company's HTTP service, which is slow to quote for shipping and to take payments.
module Partner
  SECONDS = { '/rates' => 0.3, '/charges' => 0.1 }.freeze

  # Gives the service's URL.
  #: () -> String
  def self.start
    server = TCPServer.new('127.0.0.1', 0)
    Thread.new { loop { Thread.new(server.accept) { |client| answer(client) } } }
    "http://127.0.0.1:#{server.local_address.ip_port}"
  end

  #: (TCPSocket) -> void
  def self.answer(client)
    path = client.gets("\r\n\r\n").to_s[%r{/\w+}]
    sleep SECONDS.fetch(path, 0)
    client.write("HTTP/1.1 200 OK\r\nContent-Length: 3\r\nConnection: close\r\n\r\n495")
  rescue SystemCallError
    nil # the app has gone
  ensure
    client.close
  end
end
