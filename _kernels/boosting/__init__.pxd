# Growing boosted trees from histograms of gradients, and refreshing their leaves.
