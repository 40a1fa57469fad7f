# frozen_string_literal: true

# Works in zlib. An emulated profiler can take seconds to start a library's parser, so the job waits for that.
require_relative 'native'

require_and_await('zlib', 'zlib.so')
TEXT = Random.new(1).bytes(1 << 16).unpack1('H*')

# Besides the profiler, which is the parent, only a parser keeps a library open.
def parser_started?(library)
  Dir.glob('/proc/[0-9]*/fd/*').grep_v(%r{\A/proc/#{Process.ppid}/}).any? { |link| open_as?(link, library) }
end

def compress
  repeat { Zlib::Deflate.deflate(TEXT) }
end

60.times do
  repeat { Zlib::Deflate.deflate(TEXT) }
  break if parser_started?('libz.so')
end
compress
sleep 0.2
