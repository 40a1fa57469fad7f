# frozen_string_literal: true

# One request of each kind. What `work` does is in the request that the thread is named for.
require_relative 'tracers'

KEPT = []

def work
  burn(0.02)
  sleep 0.002
  KEPT << Array.new(3000) { Object.new }
end

def untraced
  burn(0.02)
end

def request(case_name, endpoint = case_name, first_name: endpoint, **options)
  TRACER.span(first_name, served: true, **options) do |trace, root|
    within(case_name, endpoint, trace, root, root) { work }
    yield trace, root if block_given?
  end
  untraced
end

def nested(depth, &innermost)
  TRACER.span('step') { |_, span| depth.zero? ? innermost.call(span) : nested(depth - 1, &innermost) }
end

# Makes new spans keep their ivars in a table, on the Rubies that have shapes.
def exhaust_shapes
  20.times { |number| TRACER.span_class.allocate.instance_variable_set("@variation#{number}", 1) }
  TRACER.span_class.prepend(Module.new do
    def initialize(*, **)
      @one_more = 1
      super
    end
  end)
end

# With many built-in objects that have ivars, so that a fiber's must be searched for.
KEPT << Array.new(70_000) { +'' }.each { |text| text.instance_variable_set(:@mark, 1) }
GC.start
GC.disable

request('plain')
request('nested') { |trace, root| nested(40) { |span| within('child', 'nested', trace, root, span) { work } } }
request('short remote parent', parent: 12_345)
request('wide remote parent', parent: (2**63) + 5)
request('full remote parent', parent: (2**128) - 3)
request('named late', first_name: 'GET') do
  TRACER.rename('named late')
  work
end
request('named last', first_name: 'GET') { TRACER.rename('named last') }
request('in any script', "caf\u00e9 <\u5e97>".encode('UTF-8'))
request('long', "#{'x' * 256}\u2026", first_name: 'x' * 5000)
TRACER.span('job') { |trace, root| within('not served', nil, trace, root, root) { work } }
TRACER.span('MailJob', served: :job) { |trace, root| within('job', 'MailJob', trace, root, root) { work } }
Thread.new { request('thread') }.join
Fiber.new { request('fiber') }.resume
request('fiber of its own') { Fiber.new { untraced }.resume }
GC.enable
request('compacted') do |trace, root|
  GC.compact
  within('after compaction', 'compacted', trace, root, root) { work }
end
exhaust_shapes
request('complex')
GC.start
tell(SPANS)
