# frozen_string_literal: true

# Runs the bookshop's PostgreSQL and its partner's service until SIGTERM, and tells their URLs.
require 'tmpdir'
require_relative '../helper'
%w[children database partner].each { |name| require_relative "../../../../examples/bookshop/harness/#{name}" }

Dir.mktmpdir('bookshop-') do |folder|
  children = Children.new
  tell(DATABASE_URL: Database.new(folder, children).start, PARTNER_URL: Partner.start)
  children.wait_until { false }
ensure
  children.stop
end
