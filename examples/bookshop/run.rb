# frozen_string_literal: true

# A Rails app with five performance bugs, which docs/slow-requests.md finds. This runs it on Puma, under load, until
# Ctrl-C. Its database and the service that it calls are made for the run, and listen only on loopback.
#
# It needs PostgreSQL's programs, and Rails 6.1 or later with pg and Puma: `scripts/install-packages example` installs
# Debian's. For another Ruby, `gem install railties activerecord pg puma`.
require 'tmpdir'
require_relative 'harness/children'
require_relative 'harness/database'
require_relative 'harness/partner'
require_relative 'harness/visitors'

%w[railties activerecord pg puma].each do |name|
  next if Gem::Specification.find_all_by_name(name).any?

  abort "The bookshop needs the gem #{name}. Run `scripts/install-packages example`, or `gem install #{name}`."
end

$stdout.sync = true
Dir.mktmpdir('bookshop-') do |folder|
  children = Children.new
  settings = { 'RAILS_ENV' => 'production', 'DATABASE_URL' => Database.new(folder, children).start,
               'PARTNER_URL' => Partner.start }
  port = children.reserve_port
  puma = children.start(settings, RbConfig.ruby, Gem.bin_path('puma', 'puma'), '--silent', '--threads', '12:12',
                        '--workers', '0', '--bind', "tcp://127.0.0.1:#{port}", chdir: __dir__)
  visitors = Visitors.new(port)
  children.wait_until { visitors.admitted? }
  visitors.start
  puts "The bookshop is at http://127.0.0.1:#{port}/books, under load until Ctrl-C. To profile it:", '',
       "    sudo rbprof-bpf record -p #{puma} -d 30s -o bookshop.pb.gz"
  children.wait_until { false }
rescue Interrupt
  puts
ensure
  children&.stop
end
