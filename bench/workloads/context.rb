# frozen_string_literal: true

# requests.rb, which first writes the address of its execution context beside its meter. Ruby 3.1 exports it.
require 'fiddle'

File.write("#{ENV.fetch('METER')}.context", Fiddle::Pointer.new(Fiddle::Handle::DEFAULT['ruby_current_ec']).ptr.to_i)
require_relative 'requests'
