# frozen_string_literal: true

# Waits of known number on known peers. Usage: waits.rb counted | chatty | peers | reused
require_relative 'helper'
require 'io/wait'
require 'socket'

KEPT = Queue.new
SIOCSIFFLAGS = 0x8914
UDPSocket.new.ioctl(SIOCSIFFLAGS, ['lo', Socket::IFF_UP].pack('a16s@40')) if ENV['RAISE_LOOPBACK']

# Answers each byte after a delay, from another process, so that every round trip is a wait.
def echoing(delay)
  server = TCPServer.new('127.0.0.1', 0)
  fork do
    client = server.accept
    client.write('y') while client.read(1) && sleep(delay)
    exit!(0)
  end
  TCPSocket.new('127.0.0.1', server.addr[1]).tap { server.close }
end

def peer_of(socket)
  socket.remote_address.inspect_sockaddr
end

# Gives how many of the round trips had to wait.
def ask(socket, times)
  Array.new(times) do
    socket.write('x')
    waited = socket.read_nonblock(1, exception: false) == :wait_readable
    socket.read(1) if waited
    waited
  end.count(true)
end

def query(socket, times)
  ask(socket, times)
end

def download(socket, times)
  ask(socket, times)
end

def doze(times)
  times.times { sleep 0.02 }
end

def hibernate
  sleep 0.45
end

# A rival for the GVL makes a wait end in another. It naps to let go: Thread.pass would also give away the CPU, and
# leave the GVL free for most of the time on a busy machine.
def counted
  database = echoing(0.01)
  rival = Thread.new { loop { burn(0.01) && sleep(0.0001) } }
  rival.priority = 3 # a time slice that outlasts its turn
  waits = query(database, 20)
  doze(10)
  hibernate
  rival.kill
  tell('peer' => peer_of(database), 'waits' => waits)
end

def chatty
  database = echoing(0.0003)
  service = echoing(0.004)
  rounds = Array.new(150) { [query(database, 20), download(service, 1)] }
  tell([database, service].map { |socket| peer_of(socket) }.zip(rounds.transpose.map(&:sum)).to_h)
end

def pair(server, client = server.local_address.connect)
  (KEPT << server << client) && [client, server.accept.tap { |accepted| KEPT << accepted }]
end

def waiting_as(name)
  Thread.new do
    Thread.current.name = name
    yield
  end
end

def connections
  path = File.join(File.dirname(ENV.fetch('TRUTH')), 'db.sock')
  abstract = "rbprof-#{Process.pid}"
  servers = { 'ipv4' => TCPServer.new('127.0.0.1', 0), 'unix' => UNIXServer.new(path),
              'abstract' => UNIXServer.new("\0#{abstract}") }
  servers['ipv6'] = TCPServer.new('::1', 0) if Socket.ip_address_list.any?(&:ipv6_loopback?)
  servers.flat_map do |name, server|
    address = server.local_address
    shown = address.ip? ? address.inspect_sockaddr : address.unix_path.sub("\0", '@')
    client, accepted = pair(server)
    [[name, client, shown], ["#{name} accepted", accepted, "client of #{address.ip? ? ":#{address.ip_port}" : shown}"]]
  end
end

# Each thread waits for ever, and is named for how.
def peers
  all = connections
  _, client, peer = all.first
  datagrams = UDPSocket.new.tap { |socket| socket.connect('127.0.0.1', client.remote_address.ip_port) }
  waits = all.map { |name, socket, shown| [name, shown, -> { socket.read(1) }] }
  waits += [['wait_readable', peer, -> { client.wait_readable(1000) }], ['select', peer, -> { IO.select([client]) }],
            ['udp', peer, -> { datagrams.recv(1) }],
            ['select on two', nil, -> { IO.select([client, all.last[1]]) }],
            ['accept', nil, -> { TCPServer.new('127.0.0.1', 0).accept }],
            ['socket pair', nil, -> { UNIXSocket.pair.tap { |ends| KEPT << ends }[0].read(1) }]]
  threads = waits.map { |name, _, wait| waiting_as(name, &wait) }
  sleep 0.05 until threads.all?(&:stop?)
  tell(waits.map { |name, shown, _| [name, shown] }.to_h)
  ARGV[1] ? sleep(Float(ARGV[1])) : sleep
end

def call_first(socket)
  socket.wait_readable(0.02)
end

def call_second(socket)
  socket.wait_readable(0.02)
end

# One descriptor's number is used for two peers in turn.
def reused
  servers = %w[call_first call_second].map { |name| [name, TCPServer.new('127.0.0.1', 0)] }.to_h
  numbers = waiting_as('caller') do
    servers.cycle(12).map do |name, server|
      socket = server.local_address.connect
      send(name, socket)
      socket.fileno.tap { socket.close }
    end
  end.value
  tell('numbers' => numbers.uniq, 'peers' => servers.transform_values { |one| one.local_address.inspect_sockaddr })
end

send(ARGV[0])
exit!(0)
