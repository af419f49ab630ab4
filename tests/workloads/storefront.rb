# A Rails service under Puma. It prints its URL, and serves until it is ended.
require "action_controller/railtie"
require "action_view/railtie"
require "puma"
require "puma/server"

class Storefront < Rails::Application
  config.root = Dir.pwd
  config.eager_load = config.cache_classes = true
  config.secret_key_base = "for a benchmark on loopback"
  config.logger = Logger.new(File::NULL)
  config.hosts.clear
end

# A controller gets the helpers of the routes only if it is defined after this.
Storefront.initialize!
Storefront.routes.draw { resources :shelves, only: :show }

Item = Struct.new(:name, :price, :tags)

class ShelvesController < ActionController::Base
  ITEMS = Array.new(200) { |index| Item.new("Tea & cake #{index}", (index * 37 % 100) + 0.5, %w[green loose]) }
  PAGE = <<~ERB.freeze
    <h1><%= params[:id].titleize %></h1>
    <% @items.each do |item| %>
      <%= content_tag :li, link_to(item.name, shelf_path(item.name.parameterize)), class: item.tags %>
      <%= number_to_currency item.price %> <%= item.to_h.to_json %>
    <% end %>
  ERB

  def show
    @items = ITEMS.select { |item| item.price < params[:below].to_i }.sort_by(&:price).first(10)
    render inline: PAGE
  end
end

server = Puma::Server.new(Rails.application, Puma::Events.strings, min_threads: 4, max_threads: 4)
puts "http://127.0.0.1:#{server.add_tcp_listener('127.0.0.1', 0).addr[1]}"
$stdout.flush
server.run.join
