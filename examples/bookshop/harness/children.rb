# frozen_string_literal: true

require 'socket'

# The servers that a run starts, and stops again.
class Children
  #: () -> void
  def initialize
    @pids = []
    @reservations = []
  end

  # A free port on loopback. The socket keeps it from other programs, and never listens, so a server can bind it too.
  #: () -> Integer
  def reserve_port
    socket = Socket.new(:INET, :STREAM)
    socket.setsockopt(:SOCKET, :REUSEADDR, true)
    socket.bind(Addrinfo.tcp('127.0.0.1', 0))
    @reservations << socket
    socket.local_address.ip_port
  end

  #: (*untyped, **untyped) -> Integer
  def start(*command, **options)
    spawn(*command, **options).tap { |pid| @pids << pid }
  end

  # Waits for the block to be true. If a server ends first, so does the run.
  #: () { () -> boolish } -> void
  def wait_until
    until yield
      ended = @pids.find { |pid| Process.wait(pid, Process::WNOHANG) }
      abort "The bookshop has stopped, since its process #{@pids.delete(ended)} ended." if ended
      sleep 0.1
    end
  end

  # SIGINT makes both Puma and PostgreSQL stop without waiting for their clients to leave.
  #: () -> void
  def stop
    %w[INT TERM HUP].each { |signal| trap(signal) { nil } }
    @pids.reverse_each do |pid|
      Process.kill('INT', pid)
      Process.wait(pid)
    end
  end
end
