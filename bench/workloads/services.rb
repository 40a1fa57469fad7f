# frozen_string_literal: true

# Forks ARGV[0] services, itself among them. Each does a job of a millisecond, 30 frames deep, every 5 seconds.
def descend(depth, &block)
  depth.zero? ? yield : descend(depth - 1, &block)
end

ENV['OTEL_SERVICE_NAME'] = "service-#{(1...Integer(ARGV[0])).find { fork.nil? }.to_i}"
srand
loop do
  sleep(rand * 10)
  done = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + 0.001
  descend(30) { Array.new(50, &:to_s).join while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < done }
end
