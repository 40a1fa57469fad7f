# frozen_string_literal: false

# Ways to gain memory and to give it back. Each job is a method, so that a test finds it by its frame.
MB = 1_000_000
KEPT = []
PIECE = 'p' * 200_000

def anonymous_bytes
  File.read('/proc/self/status')[/RssAnon:\s+(\d+)/, 1].to_i * 1024
end

# Runs a job, and gives what the kernel says that it added.
def growth_of(job, *arguments)
  before = anonymous_bytes
  send(job, *arguments)
  anonymous_bytes - before
end

def keep(megabytes)
  megabytes.times { KEPT << 'k' * MB }
end

# The mappings in between keep the buffer from growing in place, so that it is moved.
def append(megabytes)
  KEPT << (journal = '')
  (megabytes * MB / PIECE.size).times do |turn|
    journal << PIECE
    KEPT << String.new(capacity: 40 * MB) if (turn % 10).zero?
  end
end

def churn(rounds)
  rounds.times { ('c' * (40 * MB)).clear }
end

def read_pages(text)
  0.step(text.bytesize - 1, 4096) { |at| text.getbyte(at) }
end

def write_pages(text)
  0.step(text.bytesize - 1, 4096) { |at| text.setbyte(at, 1) }
end
