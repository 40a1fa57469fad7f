# frozen_string_literal: true

# Keeps ARGV[0] Ruby processes alive, itself among them. Each does a job of a millisecond, 30 frames deep, every GAP
# seconds, and has a second thread that sleeps. Each is replaced after LIFE seconds, by a fork or a new Ruby in turn.
LIFE_SECONDS = Float(ENV.fetch('LIFE', 100))
GAP_SECONDS = Float(ENV.fetch('GAP'))

def descend(depth, &block)
  depth.zero? ? yield : descend(depth - 1, &block)
end

def serve
  Thread.new { sleep }
  loop do
    sleep(rand * 2 * GAP_SECONDS)
    done = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.001
    descend(30) { Array.new(50, &:to_s).join while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < done }
  end
end

def start(number, fresh)
  variables = { 'OTEL_SERVICE_NAME' => "service-#{number % 10}" }
  return spawn(variables, '/usr/bin/ruby', '--disable-gems', __FILE__) if fresh

  fork do
    ENV.update(variables)
    serve
  end
end

serve if ARGV.empty?
count = Integer(ARGV[0])
workers = Array.new(count - 1) { |number| start(number, false) }
(0..).each do |number|
  sleep(LIFE_SECONDS / count)
  Process.kill(:KILL, workers.first)
  Process.wait(workers.shift)
  workers << start(number, number.odd?)
end
