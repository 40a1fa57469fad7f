# frozen_string_literal: true

require 'etc'
require 'securerandom'

# A PostgreSQL server that keeps its data in a temporary folder. It uses none that the system may have running.
class Database
  SCHEMA = File.expand_path('../db/bookshop.sql', __dir__)
  SETTINGS = %w[listen_addresses=127.0.0.1 unix_socket_directories= fsync=off autovacuum=off shared_buffers=16MB
                dynamic_shared_memory_type=mmap log_min_messages=panic].freeze

  #: (String, Children) -> void
  def initialize(folder, children)
    @folder = folder
    @children = children
    @password = SecureRandom.hex
    @port = children.reserve_port
    # PostgreSQL refuses to run as root.
    @owner = Process.euid.zero? ? Etc.getpwnam('nobody').to_h.slice(:uid, :gid) : {}
  end

  # Gives the database's URL.
  #: () -> String
  def start
    create
    @children.start(program('postgres'), '-D', 'data', '-p', @port.to_s, *SETTINGS.map { |setting| "--#{setting}" },
                    chdir: @folder, **@owner)
    @children.wait_until { client('pg_isready') }
    client('psql', '--no-psqlrc', '--set=ON_ERROR_STOP=1', "--file=#{SCHEMA}") or abort "psql could not load #{SCHEMA}."
    "postgresql://bookshop:#{@password}@127.0.0.1:#{@port}/postgres"
  end

  private

  #: () -> void
  def create
    File.write("#{@folder}/password", @password)
    File.chown(@owner[:uid], @owner[:gid], @folder, "#{@folder}/password")
    system(program('initdb'), *%w[--pgdata=data --username=bookshop --pwfile=password --auth=scram-sha-256 --no-sync
                                  --no-locale --encoding=UTF8], chdir: @folder, out: File::NULL, **@owner) or
      abort "initdb could not make a database in #{@folder}."
  end

  #: (String, *String) -> bool?
  def client(name, *arguments)
    system({ 'PGPASSWORD' => @password }, program(name), '--quiet', '--host=127.0.0.1', "--port=#{@port}",
           '--username=bookshop', '--dbname=postgres', *arguments)
  end

  # Debian keeps the server's programs off the PATH.
  #: (String) -> String
  def program(name)
    folders = Dir['/usr/lib/postgresql/*/bin'].sort.reverse + ENV.fetch('PATH').split(':')
    folders.map { |folder| File.join(folder, name) }.find { |path| File.executable?(path) } or
      abort "The bookshop needs PostgreSQL's #{name}. Run `scripts/install-packages example`, or put it on the PATH."
  end
end
