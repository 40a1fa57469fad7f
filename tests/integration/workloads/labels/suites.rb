# frozen_string_literal: true

# Rake tasks, one of which runs RSpec and Minitest files.
require_relative 'marks'
%w[rake minitest rspec/core].each { |name| require name }

FILES = {
  './shared.rb' => 'RSpec.shared_examples("a shop") { |file| it { inside(file) { 5.times { work } } } }',
  './cart_spec.rb' => 'RSpec.describe("cart") { it { inside("./cart_spec.rb") { 5.times { work } } } }',
  './till_spec.rb' => 'RSpec.describe("till") { it_behaves_like "a shop", "./till_spec.rb" }',
  File.expand_path('cart_test.rb') =>
    'class CartTest < Minitest::Test; def test_it; inside(__FILE__) { 5.times { work } }; end; end',
  File.expand_path('till_test.rb') =>
    'class TillTest < Minitest::Test; define_method("test_a till") { inside(__FILE__) { 5.times { work } } }; end'
}.each { |path, code| File.write(path, code) }

Rake::Task.define_task('db:seed') { inside('rake db:seed') { 5.times { work } } }
Rake::Task.define_task(check: 'db:seed') do
  inside('rake check') { 5.times { work } }
  FILES.each_key { |path| require path unless path.end_with?('_spec.rb') }
  raise 'a test failed' unless RSpec::Core::Runner.run(%w[cart_spec.rb till_spec.rb]).zero? && Minitest.run([])
end
Rake::Task[:check].invoke
tell(['rake db:seed', 'rake check', *FILES.keys.drop(1)])
