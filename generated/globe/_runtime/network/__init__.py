"""The rest of a network: norms, pools, upsampling, nonlinearities and restriction."""
