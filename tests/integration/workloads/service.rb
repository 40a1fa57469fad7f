# frozen_string_literal: true

# Works, allocates and waits, until it is ended. Whenever a profiler attaches, there are objects that survive a
# collection, and pages that are touched first: malloc maps a buffer of over 32 MiB anew, and unmaps it once freed.
def serve(round)
  $kept[round % 50] = Array.new(2000) { Object.new }
  $buffer.clear && $buffer = String.new(capacity: 40 << 20) if (round % 1000).zero?
  $buffer << CHUNK
  sleep 0.002
end

CHUNK = 'x' * (16 << 10)
$kept = []
$buffer = +''
0.step { |round| serve(round) }
