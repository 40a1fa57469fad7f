# frozen_string_literal: true

# For Falcon. Each response is the seconds that its request waited.
require 'socket'
require File.expand_path('helper', __dir__)

DOWNSTREAM = TCPServer.new('127.0.0.1', 0)
Thread.new do
  loop do
    Thread.new(DOWNSTREAM.accept) do |client|
      while client.read(1)
        sleep 0.3
        client.write('.')
      end
    end
  end
end

CONNECTIONS = []

class Storefront
  def nap
    sleep 0.1
  end

  def downstream
    socket = CONNECTIONS.pop || TCPSocket.new('127.0.0.1', DOWNSTREAM.addr[1])
    socket.write('.')
    socket.read(1)
    CONNECTIONS.push(socket)
  end

  def call(env)
    naps = env['PATH_INFO'] == '/nap'
    env['sinatra.route'] = naps ? 'GET /nap' : 'GET /downstream'
    from = wall_clock
    naps ? nap : downstream
    [200, {}, [(wall_clock - from).to_s]]
  end
end

tell(peer: "127.0.0.1:#{DOWNSTREAM.addr[1]}")
run Storefront.new
