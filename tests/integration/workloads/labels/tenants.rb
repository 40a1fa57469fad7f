# frozen_string_literal: true

# Sinatra, with values for tenants.yaml to find. With "hold", it stays in its last request.
require_relative 'routes'
require 'stringio'

# A tenant.
class Account
  def initialize(slug, plan)
    @slug = slug
    @settings = { plan: plan, 'seats' => [3, -40] }
  end

  def serve(operation, &block)
    inside("#{@slug}|#{operation} #{@settings[:plan]} -40", &block)
  end
end

def visit(path)
  Kiosk.call('REQUEST_METHOD' => 'GET', 'PATH_INFO' => path, 'SCRIPT_NAME' => '', 'rack.input' => StringIO.new)
end

if ARGV[0] == 'hold'
  Kiosk.get('/hold') { tell && sleep }
  Account.new('acme', :gold).serve(:query) { visit('/hold') }
end

Account.new('first', :free).serve(:query) { visit('/papers/secret') }
24.times do |turn|
  Account.new(["shop#{turn % 2}", "caf\u00e9"][turn % 3 / 2], turn.even? ? :gold : %w[tri al].join.to_sym)
         .serve(turn % 4 < 2 ? :query : +'mutation') { visit(turn.even? ? '/papers/secret' : '/sweets/secret') }
  GC.start if turn == 8
  GC.compact if turn == 16 && RUBY_VERSION >= '3'
end
GC.start
