# frozen_string_literal: true

# Works in four well-known libraries, each loaded only when its turn comes.
require_relative 'native'

def zlib
  require_and_await('zlib', 'zlib.so')
  text = Random.new(1).bytes(1 << 16).unpack1('H*')
  repeat { Zlib::Deflate.deflate(text) }
end

def openssl
  require_and_await('openssl', 'openssl.so')
  repeat { OpenSSL::KDF.pbkdf2_hmac('word', salt: 'salt', iterations: 5000, length: 32, hash: 'sha256') }
end

def sqlite
  require_and_await('sqlite3', 'sqlite3_native.so')
  database = SQLite3::Database.new(':memory:')
  database.define_function('slow') { |_| burn(SECONDS) }
  count = 'with recursive n(i) as (select 1 union all select i + 1 from n limit 50000) select sum(i) from n'
  repeat { database.execute(count) }
  database.execute('select slow(1)')
end

def nokogiri
  require_and_await('nokogiri', 'nokogiri.so')
  handler = Class.new(Nokogiri::XML::SAX::Document) { define_method(:start_element) { |*| burn(SECONDS) } }
  Nokogiri::XML::SAX::Parser.new(handler.new).parse('<a/>')
end

# The first samples need the parsers of all the libraries at once.
def together
  %w[zlib openssl sqlite3 nokogiri json yaml].each { |feature| require feature }
  text = Random.new(1).bytes(1 << 13).unpack1('H*')
  database = SQLite3::Database.new(':memory:')
  repeat do
    Zlib::Deflate.deflate(text)
    OpenSSL::KDF.pbkdf2_hmac('word', salt: 'salt', iterations: 500, length: 32, hash: 'sha256')
    database.execute('with recursive n(i) as (select 1 union all select i + 1 from n limit 2000) select sum(i) from n')
    Nokogiri::XML("<a>#{'<b/>' * 500}</a>")
    YAML.safe_load(JSON.generate([*1..100]))
  end
end

ARGV.each { |library| send(library) }
